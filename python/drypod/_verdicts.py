"""Runs a script for `drypod check`: its kernels are compiled and judged, and none is run.

    python -m drypod._verdicts VERDICTS OPTION... -- SCRIPT [ARGUMENT...]

Each distinct kernel adds a line of JSON to the file VERDICTS.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from drypod import _dry_run, _library, _session


def main(arguments: Sequence[str]) -> int:
    divide = arguments.index("--")
    try:
        _session.select(arguments[1:divide])
    except (ImportError, RuntimeError, ValueError) as error:
        print(f"drypod: {error}", file=sys.stderr)
        return _library.BAD_INPUT
    from drypod._jax import refusals

    with open(arguments[0], "w", buffering=1) as verdicts:
        refusals.observer = _VerdictWriter(verdicts)
        return _dry_run.run(list(arguments[divide + 1 :]))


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


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
