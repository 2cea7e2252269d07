"""The cache of executables and verdicts, between runs of a script."""

import pytest
from kit import run_script

SCRIPT = """
import jax, jax.numpy as jnp, numpy as np
from jax._src import compiler
from jax.experimental import pallas as pl

compiled = []
original = compiler.backend_compile_and_load
compiler.backend_compile_and_load = lambda *a, **k: compiled.append(1) or original(*a, **k)

def kernel(x, out):
    out[...] = x[...] + 1

call = pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), jnp.float32))
print(np.asarray(jax.jit(call)(np.ones((8, 128), np.float32)))[0, 0], len(compiled))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRYPOD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def output_of(folder, source=SCRIPT, pod="v5e:1"):
    run = run_script(folder, source, "--pod", pod)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout.strip()


def test_a_second_run_compiles_nothing_unless_its_kernel_or_its_entry_has_changed(tmp_path, cache):
    assert output_of(tmp_path) == "2.0 1"
    assert output_of(tmp_path) == "2.0 0"
    assert output_of(tmp_path, SCRIPT.replace("+ 1", "+ 2")) == "3.0 1"
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert output_of(tmp_path) == "2.0 1"


def test_a_finding_names_the_line_that_its_kernel_has_moved_to(tmp_path, cache):
    faulty = SCRIPT.replace("out[...] = x[...] + 1", "out[...] += x[...]")
    for blank_lines in (0, 0, 3):
        run = run_script(tmp_path, "\n" * blank_lines + faulty, "--pod", "v5e:1")
        assert f"script.py:{11 + blank_lines}" in run.stderr


def test_a_verdict_is_kept_for_its_own_chip_only(tmp_path, cache):
    large = SCRIPT.replace("(8, 128)", "(3072, 1024)")
    assert output_of(tmp_path, large, "v6e:1") == "2.0 1"
    for _ in range(2):
        assert "RESOURCE_EXHAUSTED" in run_script(tmp_path, large, "--pod", "v5e:1").stderr


def test_a_program_with_a_callback_calls_the_new_one(tmp_path, cache):
    source = """
        import jax, numpy as np
        x = np.float32(1)
        print(jax.jit(lambda x: jax.pure_callback(lambda x: x + np.float32(7), x, x))(x))
    """
    assert output_of(tmp_path, source) == "8.0"
    assert output_of(tmp_path, source.replace("7", "8")) == "9.0"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, cache):
    cache.write_text("a file")
    assert output_of(tmp_path) == "2.0 1"


def test_a_bound_that_is_no_number_is_refused(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("DRYPOD_CACHE_MIB", "2G")
    run = run_script(tmp_path, SCRIPT, "--pod", "v5e:1")
    assert run.returncode == 2
    assert "DRYPOD_CACHE_MIB must be a positive number of MiB, and is '2G'" in run.stderr
