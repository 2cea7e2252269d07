"""Runs a script without data, and excuses it from checking its results."""

import ast
import pathlib
import sys
import types
from typing import Any

import numpy as np

import drypod
from drypod import _runner

_HAS_SKIPPED = "__drypod_has_skipped__"


def run(command: list[str]) -> int:
    """As `_runner.run`. The pod has been selected."""
    from drypod._jax import skipping

    skipping.hook()
    # The command has chosen the pod.
    drypod.install = lambda pod, **options: None
    _excuse_numpy_assertions()
    try:
        return _runner.run(command, _run_with_excused_assertions)
    except SystemExit as ending:
        # A script may judge its results, which are made up.
        if ending.code and not skipping.has_skipped():
            raise
    return 0


class _ExcuseAssertions(ast.NodeTransformer):
    """The test is still evaluated, since it may call a kernel."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        excuse = ast.Call(ast.Name(_HAS_SKIPPED, ast.Load()), [], [])
        node.test = ast.BoolOp(ast.Or(), [node.test, excuse])
        return ast.fix_missing_locations(node)


def _run_with_excused_assertions(path: str) -> None:
    from drypod._jax import skipping

    tree = _ExcuseAssertions().visit(ast.parse(pathlib.Path(path).read_bytes(), path))
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(script).update({"__file__": path, _HAS_SKIPPED: skipping.has_skipped})
    exec(compile(tree, path, "exec", dont_inherit=True), vars(script))


def _excuse_numpy_assertions() -> None:
    from drypod._jax import skipping
    from drypod._jax.patching import wrap

    for name in dir(np.testing):
        if name.startswith("assert_") and name.endswith(("close", "equal", "less", "ulp")):

            @wrap(np.testing, name)
            def _(original: Any, *args: Any, **kwargs: Any) -> Any:
                return None if skipping.has_skipped() else original(*args, **kwargs)
