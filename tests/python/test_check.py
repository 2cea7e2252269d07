"""`drypod check`, which compiles a script's kernels for several chips and runs none."""

import json
import textwrap

import pytest
from kit import launch

PRELUDE = """\
import resource, sys
import jax, jax.numpy as jnp, numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def double(x, out):
    pl.debug_print("the kernel ran")
    out[...] = 2 * x[...]

def doubled(x, rows):
    block = pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))
    y = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(double, y, grid=(len(x) // rows,), in_specs=[block], out_specs=block)(x)
"""


@pytest.fixture
def script(tmp_path):
    def write(source):
        (path := tmp_path / "my kernels.py").write_text(PRELUDE + textwrap.dedent(source))
        return path

    return write


def test_it_goes_past_refusals_and_the_scripts_own_assertions(script, tmp_path):
    path = script("""
        x = jnp.ones((4608, 1024))
        assert (doubled(x, 512) == 2).all()
        np.testing.assert_allclose(doubled(x, 1536), 2)
        doubled(x[:16], 8)
        doubled(x, 512)
        sys.exit("the results are wrong")
    """)
    result = launch("check", path, "--pod", "v5e,v6e:1", "--report", tmp_path / "verdicts.json")
    assert (result.returncode, result.stderr) == (1, "")
    table, _, reasons = result.stdout.partition("\n\n")
    assert [" ".join(row.split()) for row in table.splitlines()] == [
        "Kernel Line Results v5e:4 v6e:1",
        "double my kernels.py:6 f32[4608,1024] ok, 8 of 16 MiB ok, 8 of 32 MiB",
        "double my kernels.py:6 f32[4608,1024] refused, 24 of 16 MiB ok, 24 of 32 MiB",
        "double my kernels.py:6 f32[16,1024] ok, 0.125 of 16 MiB ok, 0.125 of 32 MiB",
    ]
    assert reasons.startswith("double on v5e:4:\nerror[memory-exhausted]")
    assert "the kernel ran" not in result.stdout
    report = json.loads((tmp_path / "verdicts.json").read_text())
    assert report["kernels"][1]["pods"]["v5e:4"]["vmem_bytes"] == 24 << 20


def test_large_arrays_take_no_memory(script, tmp_path):
    path = script("""
        import drypod
        drypod.install("v4:1")
        x = jax.random.normal(jax.random.key(0), (int(sys.argv[1]), 1024))
        keys, y = jax.jit(lambda x: (jax.random.split(jax.random.key(0)), doubled(x, 8)))(x)
        assert keys.shape == (2,)
        with open(sys.argv[2], "w") as file:
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, file=file)
    """)
    result = launch("check", "--pod", "v6e", "--json", path, 1 << 19, tmp_path / "peak")
    assert result.returncode == 0, result.stderr
    [kernel] = json.loads(result.stdout)["kernels"]
    assert kernel["pods"]["v6e:4"]["vmem_limit_bytes"] == 32 << 20
    assert int((tmp_path / "peak").read_text()) < 1024  # each array has 2,048 MiB


def test_a_script_that_raises_is_not_taken_for_fine(script):
    path = script("""
        doubled(jnp.ones((16, 128)), 8)
        open("no such file")
    """)
    result = launch("check", "--pod", "v5e", path)
    assert result.returncode == 2
    assert "ok, " in result.stdout
    assert "on v5e:4 the script did not finish" in result.stderr
    assert "FileNotFoundError" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--pod v5e,v6f {script}", "did you mean 'v6e'?"),
        ("--pod wormhole {script}", "JAX needs a pod of one kind of TPU"),
        ("--pod v5e missing.py", "there is no script missing.py"),
        ("--pod v5e", "name a script"),
        ("--pods v5e {script}", "did you mean '--pod'?"),
        ("{script}", "name a pod"),
    ],
)
def test_bad_usage(script, arguments, complaint):
    result = launch("check", *(word.format(script=script("")) for word in arguments.split()))
    assert result.returncode == 2
    assert complaint in result.stderr
