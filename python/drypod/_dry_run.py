"""Runs a script for `drypod check`: its kernels are compiled and judged, and none is run.

    python -m drypod._dry_run VERDICTS OPTION... -- SCRIPT [ARGUMENT...]

Each distinct kernel adds a line of JSON to the file VERDICTS.
"""

import ast
import json
import pathlib
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

import numpy as np

import drypod
from drypod import _library, _runner, _session

_HAS_SKIPPED = "__drypod_has_skipped__"


def main(arguments: Sequence[str]) -> int:
    divide = arguments.index("--")
    try:
        _session.select(arguments[1:divide])
    except (ImportError, RuntimeError, ValueError) as error:
        print(f"drypod: {error}", file=sys.stderr)
        return _library.BAD_INPUT
    from drypod._jax import refusals, skipping

    skipping.hook()
    # The command has chosen the pod.
    drypod.install = lambda pod, **options: None
    _excuse_numpy_assertions()
    with open(arguments[0], "w", buffering=1) as verdicts:
        refusals.observer = _VerdictWriter(verdicts)
        try:
            return _runner.run(list(arguments[divide + 1 :]), _run_with_excused_assertions)
        except SystemExit as ending:
            # A script may judge its results, which are zeros.
            if ending.code and not skipping.has_skipped():
                raise
    return 0


class _VerdictWriter:
    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.written: set[str] = set()

    def __call__(
        self, kernel: Mapping[str, Any], verdict: Mapping[str, Any], errors: Sequence[Any]
    ) -> None:
        """As the compiler does, it leaves out the spills if the buffers alone do not fit."""
        findings = _session.installed().session.take_findings()  # those that were not silenced
        buffers, spills, limit = (
            int(verdict[f"{word}_bytes"]) for word in ("buffer", "spill", "limit")
        )
        [frame] = kernel.get("call_stack") or [{"file": "", "line": 0}]
        entry = {
            "name": kernel["name"],
            "file": frame["file"],
            "line": frame["line"],
            **{
                side: [
                    f"{array['type']}{array['shape']}".replace(" ", "") for array in kernel[side]
                ]
                for side in ("operands", "results")
            },
            "outcome": {
                "verdict": "refused" if errors else "doubtful" if findings else "ok",
                "vmem_bytes": buffers if buffers > limit else buffers + spills,
                "buffer_bytes": buffers,
                "spill_bytes": spills,
                "vmem_limit_bytes": limit,
                "findings": findings,
            },
        }
        if (line := json.dumps(entry)) not in self.written:
            self.written.add(line)
            print(line, file=self.file)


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


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
