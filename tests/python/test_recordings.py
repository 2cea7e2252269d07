"""--record saves a script's kernels, and --verify replays them with no Python."""

import numpy as np
import pytest
from kit import MPIRUN, ROOT, launch

SCRIPT = """
import jax, jax.numpy as jnp, numpy as np
from jax.experimental import pallas as pl

def kernel(x, y):
    y[...] = x[...] * 3

x = np.full((1024, 128), 1.25, np.float32)
triple = pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))
for _ in range(5):
    assert (triple(x) == 3.75).all()
"""


def record(script, folder, *options):
    recording = folder / "run.binpb"
    result = launch("run", "--pod=v5p:8", f"--record={recording}", *options, script)
    assert result.returncode == 0, result.stderr
    return recording


@pytest.mark.parametrize("example", ["megacore_ring", "ring_all_reduce"])
def test_a_recording_replays_on_any_number_of_hosts(example, tmp_path):
    recording = record(ROOT / f"examples/{example}.py", tmp_path, "--hosts=2")
    for prefix, options in ((), []), ((), ["--hosts=3"]), (MPIRUN, ["--legacy-sync=all"]):
        result = launch("run", recording, "--verify", *options, prefix=prefix)
        assert result.returncode == 0, result.stderr
        assert "are as recorded" in result.stdout


def test_equal_arrays_are_saved_once_and_a_changed_result_is_found(tmp_path):
    (tmp_path / "triple.py").write_text(SCRIPT)
    recording = record(tmp_path / "triple.py", tmp_path)
    saved = recording.read_bytes()
    assert len(saved) < 2.1 * 1024 * 128 * 4
    assert launch("run", recording, "--verify").stdout == "5 result(s) are as recorded\n"

    right, wrong = np.float32([[3.75] * 2, [3.75, 3.7501]])
    recording.write_bytes(saved.replace(right.tobytes(), wrong.tobytes(), 1))
    result = launch("run", recording, "--verify")
    assert result.returncode == 1
    assert "1 of 131072 elements differ; at [0, 1] it is 3.75, not 3.75" in result.stderr
    assert launch("run", recording, "--verify", "--tolerance=1e-3").returncode == 0


def test_a_recording_that_is_written_in_many_parts_replays_whole(tmp_path):
    script = SCRIPT.replace("1024", "8").replace("range(5)", "range(200)")
    (tmp_path / "many.py").write_text(script.replace("triple(x) == 3.75", "triple(x + _) > 3"))
    recording = record(tmp_path / "many.py", tmp_path)
    assert launch("run", recording, "--verify").stdout == "200 result(s) are as recorded\n"
