"""What several test modules need."""

import inspect
import os
import pathlib
import subprocess
import sys
import textwrap

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl

ROOT = pathlib.Path(__file__).parents[2]
DRYPOD = pathlib.Path(sys.executable).with_name("drypod")
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"),
    *("--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
]


def needs(module, name):
    return pytest.mark.skipif(not hasattr(module, name), reason=f"this JAX has no {name}")


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def in_kernel(fn, *arrays):
    """Computes `fn(*arrays)` in a kernel that holds them whole."""

    def kernel(*refs):
        results = fn(*(ref[...] for ref in refs[: len(arrays)]))
        for out, result in zip(refs[len(arrays) :], jax.tree.leaves(results), strict=True):
            out[...] = result

    return pl.pallas_call(kernel, jax.eval_shape(fn, *arrays))(*arrays)


def assert_close(got, want, tolerance=0.0):
    """Also that there is no finding, not even a warning."""
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert ours.shape == theirs.shape
        wide = np.float32 if jnp.issubdtype(ours.dtype, jnp.floating) else np.int64
        np.testing.assert_allclose(
            np.asarray(ours).astype(wide), np.asarray(theirs).astype(wide), tolerance, tolerance
        )
    assert drypod.take_findings() == []


def error_of(fn, *args):
    """Returns the one error finding that the call must fail with."""
    with pytest.raises(jax.errors.JaxRuntimeError, match="drypod found a fault"):
        jax.block_until_ready(fn(*args))
    [error] = [f for f in drypod.take_findings() if f["severity"] == "error"]
    return error


def findings_of(fn, *args):
    """Returns all that a call draws. It must fail exactly if one is an error."""
    try:
        jax.block_until_ready(fn(*args))
        has_failed = False
    except jax.errors.JaxRuntimeError:
        has_failed = True
    findings = drypod.take_findings()
    assert has_failed == any(finding["severity"] == "error" for finding in findings)
    return findings


def verdicts(fn, *args):
    """Such as {"error race"}."""
    return {f"{finding['severity']} {finding['kind']}" for finding in findings_of(fn, *args)}


def marked_lines(fn):
    """The numbers of the function's lines that end in `# here`."""
    lines, first = inspect.getsourcelines(fn)
    return {first + i for i, line in enumerate(lines) if line.endswith("# here\n")}


def lines_of(finding):
    return {frame["line"] for site in finding["sites"] for frame in site["stack"]}


def launch(*arguments, prefix=(), **options):
    """Runs a command, `drypod` unless the first argument is a path, and returns how it ended."""
    program = [] if isinstance(arguments[0], pathlib.Path) else [DRYPOD]
    paths = os.pathsep.join(str(ROOT / "tests" / folder) for folder in ("bench", "python"))
    return subprocess.run(
        [*prefix, *program, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
        **options,
    )


def run_script(folder, source, *options, prefix=()):
    (folder / "script.py").write_text(textwrap.dedent(source))
    return launch("run", *options, folder / "script.py", prefix=prefix)
