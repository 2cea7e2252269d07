"""Files read the same however people save them."""

import json
import os
import subprocess
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from kit import ROOT

SAVED = {
    "fortran": lambda file, x: np.save(file, np.asfortranarray(x)),
    "big-endian": lambda file, x: np.save(file, x.astype(x.dtype.newbyteorder(">"))),
    "both": lambda file, x: np.save(file, np.asfortranarray(x.astype(x.dtype.newbyteorder(">")))),
    "version 2": lambda file, x: np.lib.format.write_array(file, x, (2, 0)),
    "version 3": lambda file, x: np.lib.format.write_array(file, x, (3, 0)),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_any_npy_file_is_read_as_an_input_or_a_constant(desk, save):
    x = np.arange(24, dtype=np.float16).reshape(2, 3, 4)
    (desk.folder / "déjà vu").mkdir()
    with open(desk.folder / "déjà vu/x 1.npy", "wb") as file:
        save(file, x)
    text = """
        pod: "V5P:1"
        inputs { name: "x" type: "Float16[2, 3, 4]" }
        ops { constant { file: "x 1.npy" } results { name: "c" } }
        outputs: ["x", "c"]"""
    program = desk.write(text, "déjà vu/my program.txtpb")
    for found in desk.run(program, {}, ["x", "c"], "--input", "x=déjà vu/x 1.npy"):
        np.testing.assert_array_equal(found, x, strict=True)


STYLES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\t\n"),
}
PROGRAMS = {
    "p.txtpb": """pod: "mine:1"  # a "comment
ops { fill { value: 3 } results { name: "#//" type: "i32[]" on: "0" } }
outputs: "#//"
""",
    "p.JSON": """{"pod": "mine:1",  // a "comment
/* and
   another */ "ops": [{"fill": {"value": 3}, "results": [{"name": "#//", "type": "i32[]"}]}],
# and a third
"outputs": ["#//"]}
""",
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_and_chip_files_in_any_style(desk, name, style):
    chip = desk.write(style('name: "Mine"  # a comment\nbase: "V5P"\n'), "ma puce é.txtpb")
    program = desk.write(style(PROGRAMS[name]), name)
    desk.run(program, {}, [], "--chip-file", chip, "--output=#//=y.npy")
    assert np.load(desk.folder / "y.npy") == 3


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_hostfiles_in_any_style(desk, style):
    hostfile = desk.write(style("one slots=2  # a comment\n\ttwo\n"), "mes hôtes")
    ssh = desk.folder / desk.write('#!/bin/sh\necho "is $9"\n', "ssh")
    ssh.chmod(0o700)
    listed = subprocess.check_output(
        [ROOT / "deploy/drypod-cluster", desk.folder / hostfile, "status"],
        env={**os.environ, "DRYPOD_SSH": str(ssh)},
    )
    assert listed == b"one: is one\ntwo: is two\n"


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("utf-32", 1), ("latin-1", 2)])
def test_text_that_is_not_utf8_is_refused_with_its_line(
    desk: Any, encoding: str, line: int
) -> None:
    (desk.folder / "p.txtpb").write_text('pod: "v5p:1"\n# café', encoding)
    assert f"p.txtpb:{line}: the text is not UTF-8" in desk.drypod("run", "p.txtpb").stderr


def test_json_takes_the_non_finite_numbers_that_python_writes(desk: Any) -> None:
    values = [-np.inf, np.inf, np.nan]
    ops = [
        {"fill": {"value": -np.inf}, "results": [{"name": "NaN", "type": "f32[]"}]},
        {"constant": {"values": values}, "results": [{"name": "c", "type": "f32[3]"}]},
    ]
    text = json.dumps({"pod": "v5p:1", "ops": ops, "outputs": ["NaN", "c"]})
    filled, constant = desk.run(desk.write(text, "p.json"), {}, ["NaN", "c"])
    assert filled == -np.inf
    np.testing.assert_array_equal(constant, values)

    ended = desk.drypod("run", desk.write('{"ops": [{},\n{"iota": {"dim": -Infinity}}]}', "p.json"))
    assert ended.stderr.startswith("drypod: p.json:2: ")
    assert "-Infinity" in ended.stderr


NARROW = {
    **{f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (2, 4)},
    **{name: name for name in ("bfloat16", "float4_e2m1fn", "float8_e3m4", "float8_e4m3")},
    **{f"f8{name}": f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e4m3b11fnuz")},
    **{f"f8{name}": f"float8_{name}" for name in ("e5m2", "e5m2fnuz", "e8m0fnu")},
}
PASS_THROUGH = {
    "input": 'pod: "v5p:1" inputs {{ name: "x" type: "{}[256]" }} outputs: "x"',
    "constant": """pod: "v5p:1" outputs: "x"
        ops {{ constant {{ file: "x.npy" }} results {{ name: "x" type: "{}[256]" }} }}""",
}


def pass_through(desk: Any, declared: str, form: str = "input") -> Any:
    """Runs a program that reads x.npy, and writes it back."""
    inputs = ["--input=x=x.npy"] if form == "input" else []
    program = desk.write(PASS_THROUGH[form].format(declared))
    return desk.drypod("run", program, *inputs, "--output=x=x.npy")


@pytest.mark.parametrize(("declared", "dtype"), NARROW.items())
def test_a_type_of_ml_dtypes_is_read_as_saved(desk: Any, declared: str, dtype: str) -> None:
    x = np.arange(-128, 128).astype(getattr(ml_dtypes, dtype))
    np.save(desk.folder / "x.npy", x)
    for _ in "NumPy's file", "our own":
        ended = pass_through(desk, declared)
        assert ended.returncode == 0, ended.stderr
        assert np.load(desk.folder / "x.npy").tobytes() == x.tobytes()


@pytest.mark.parametrize("form", PASS_THROUGH)
@pytest.mark.parametrize(
    ("dtype", "declared", "cause"),
    [
        ("float8_e4m3fn", "i4", "element 0 is the byte 0xf0, which does not fit 4 bits"),
        ("float8_e4m3fn", "u4", "does not fit 4 bits"),
        ("float8_e4m3fn", "f4E2M1FN", "does not fit 4 bits"),
        ("int4", "i2", "element 4 is the byte 0x04, which does not fit 2 bits"),
        ("uint4", "u2", "does not fit 2 bits"),
        ("float8_e4m3fn", "f8E5M2", "other than float8_e5m2"),
        ("float8_e5m2", "f8E4M3FN", "f8E5M2[256]"),
        ("float8_e5m2", "i4", "f8E5M2[256]"),
        ("int4", "i8", "ml_dtypes"),
        ("int4", "bool", "ml_dtypes"),
        ("int8", "i4", "i8[256]"),
        ("bfloat16", "f16", "untyped 2-byte"),
        ("float16", "bf16", "f16[256]"),
    ],
)
def test_a_file_of_another_type_is_refused(
    desk: Any, form: str, dtype: str, declared: str, cause: str
) -> None:
    np.save(desk.folder / "x.npy", np.arange(-128, 128).astype(getattr(ml_dtypes, dtype, dtype)))
    ended = pass_through(desk, declared, form)
    assert ended.returncode == 2
    assert cause in ended.stderr
