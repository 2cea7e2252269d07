"""Files that earlier releases stored still open, and give the same results."""

import pathlib

import numpy as np
import pytest

GOLDEN = pathlib.Path(__file__).with_name("golden")
FORMS = ["txtpb", "json", "binpb"]
X = np.array([9, 1, 8, 2, 3, 7, 4, 6], np.int32)
EXPECTED = {
    "shifted": [10, 19, 14, 19, 18, 3, 18, 7],
    "paired": [0, 0, 0, 0, 18, 3, 18, 7],
    "gathered": [18, 3, 18, 7, 10, 19, 14, 19],
    "largest": [18, 19, 18, 19],
    "scattered": [28, 22, 32, 26],
    "second": [10, 19, 14, 19],
    "moved": [[1.5, -2], [3, 4]],
    "tail": [1, 2, 7],
}


def results_of(desk, program, *options):
    outputs = desk.run(program, {"x": X}, EXPECTED, *options)
    return {name: output.tolist() for name, output in zip(EXPECTED, outputs, strict=True)}


@pytest.mark.parametrize("form", FORMS)
def test_a_program_of_version_1_runs_as_it_is_and_upgraded_to_each_form(desk, form):
    program = GOLDEN / f"v1/every_op.{form}"
    assert results_of(desk, program) == EXPECTED
    for new_form in FORMS:
        assert desk.drypod("upgrade", program, "-o", f"new.{new_form}").returncode == 0
        assert results_of(desk, f"new.{new_form}") == EXPECTED


def test_an_upgrade_in_place_adds_the_version_and_keeps_comments(desk):
    text = '# Mine\npod: "v5p:1"\n'
    assert desk.drypod("upgrade", desk.write(text), "-o", "p.txtpb").returncode == 0
    assert (desk.folder / "p.txtpb").read_text() == "version: 1\n" + text


def test_a_recording_of_version_1_verifies(desk):
    result = desk.drypod("run", GOLDEN / "v1/recording.binpb", "--verify", "--hosts=2")
    assert (result.returncode, result.stdout) == (0, "2 result(s) are as recorded\n"), result.stderr


def test_a_chip_file_of_version_1_is_read(desk):
    options = f"--chip-file={GOLDEN}/v1/chip.txtpb", "--pod=Narrow:4"
    assert results_of(desk, GOLDEN / "v1/every_op.txtpb", *options) == EXPECTED
    program = desk.write('ops { fill {} results { name: "x" type: "i8[2000000]" on: "0" } }')
    assert "which has 1 MiB" in desk.drypod("run", program, *options).stderr


def test_a_tile_program_of_version_1_runs(desk, monkeypatch):
    monkeypatch.setenv("DRYPOD_CACHE_DIR", "")
    x = np.arange(1024, dtype=np.float32).reshape(32, 32) / 3
    result = desk.attempt(GOLDEN / "v1/tile/program.txtpb", {"x": x}, ["y", "words"])
    assert result.returncode == 0, result.stderr
    # Its compute kernel calls no init: one warning each for unpack, math and pack.
    assert result.stderr.count("warning[") == result.stderr.count("warning[broken-promise]") == 3
    y, words = (np.load(desk.folder / f"{name}.npy") for name in ("y", "words"))
    np.testing.assert_array_equal(y, x + np.float32(0.5))
    assert words.tolist() == [19, 105, 7, 16, 3, 105, 7, 16]


def test_a_launch_of_version_2_runs(desk):
    [word] = desk.run(GOLDEN / "v2/launch.txtpb", {}, ["word"])
    assert word.tolist() == [42, 0, 0, 0]


def test_an_upgrade_keeps_the_text_of_an_older_program_that_needs_no_change(desk):
    text = '# Mine\nversion: 1\npod: "v5p:1"\n'
    assert desk.drypod("upgrade", desk.write(text), "-o", "p.txtpb").returncode == 0
    assert (desk.folder / "p.txtpb").read_text() == text


def test_an_upgrade_keeps_text_that_has_a_map(desk):
    dims = "".join(f'dims {{ key: "d{i}" value: {i + 1} }}\n' for i in range(40))
    text = '# Mine\nversion: 1\npod: "v5p:1"\n' + dims
    assert desk.drypod("upgrade", desk.write(text), "-o", "p.txtpb").returncode == 0
    assert (desk.folder / "p.txtpb").read_text() == text
