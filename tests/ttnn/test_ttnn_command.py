"""Whole scripts, each in a process of its own."""

import os
import pathlib
import subprocess
import sys

import manual
import pytest
from debug_kit import Debugger

HERE = pathlib.Path(__file__).parent
ROOT = HERE.parents[1]
EXAMPLE = ROOT / "examples/ttnn_matmul.py"


def drypod(*arguments, launcher=(), **variables):
    command = [*launcher, pathlib.Path(sys.executable).with_name("drypod"), *arguments]
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TT_")}
    return subprocess.run(command, capture_output=True, text=True, env=plain | variables)


@pytest.mark.parametrize("page", manual.pages_for("ttnn"))
def test_a_reader_can_follow_the_page(page, tmp_path):
    manual.follow(page, tmp_path, "ttnn")


def test_the_readmes_script_is_predicted_recorded_and_replayed(tmp_path):
    recording = tmp_path / "run.binpb"
    run = drypod("run", "--pod=wormhole:1", "--predict", f"--record={recording}", EXAMPLE)
    assert (run.returncode, run.stdout) == (0, "[10.0, 10.0, 10.0]\n"), run.stderr
    assert "ttnn.matmul at ttnn_matmul.py:5" in run.stderr

    replay = drypod("run", recording, "--verify")
    assert (replay.returncode, replay.stdout) == (0, "1 result(s) are as recorded\n"), replay.stderr


def test_the_debugger_stops_in_ttnns_own_kernels():
    with Debugger("--pod=wormhole:1", EXAMPLE.name, cwd=EXAMPLE.parent) as debugger:
        debugger("watch cb0, cb0.max() == 0.5")
        assert "/matmul/device/kernels/dataflow/" in debugger("continue")
        assert "-> y = ttnn.relu(x @ x - 6)" in debugger("where")
        debugger("clear")
        assert "[10.0, 10.0, 10.0]" in debugger("continue")
        assert debugger.status == 0


def test_another_release_of_ttnn_is_refused(tmp_path):
    (tmp_path / "ttnn-0.1.0.dist-info").mkdir()
    (tmp_path / "ttnn-0.1.0.dist-info/METADATA").write_text("Name: ttnn\nVersion: 0.1.0\n")
    run = drypod("run", "--pod=wormhole:1", EXAMPLE, PYTHONPATH=str(tmp_path))
    assert run.returncode == 2
    assert "not 0.1.0; run: pip install ttnn==" in run.stderr


def test_a_collective_crosses_hosts():
    run = drypod("run", "--pod=wormhole:2", "--hosts=2", HERE / "sum_over_chips.py")
    assert (run.returncode, run.stdout) == (0, "[3.0, 3.0]\n"), run.stderr
    assert "warning[" not in run.stderr


def test_ttnns_own_mpi_does_not_join_the_ranks_of_mpirun():
    mpirun = "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader -n 2"
    launcher = [*mpirun.split(), "--mca", "oob_tcp_if_include", "lo"]
    run = drypod("run", "--pod=wormhole:2", HERE / "sum_over_chips.py", launcher=launcher)
    assert (run.returncode, run.stdout) == (0, "[3.0, 3.0]\n"), run.stderr


def test_a_cache_whose_path_has_a_space_is_refused(tmp_path):
    run = drypod("run", "--pod=wormhole:1", EXAMPLE, DRYPOD_CACHE_DIR=str(tmp_path / "my cache"))
    assert run.returncode == 2
    assert "whose path has a space; set DRYPOD_CACHE_DIR" in run.stderr
