"""What `drypod check` starts: it checks a script on each pod, in a process of its own."""

import argparse
import collections
import concurrent.futures
import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from drypod import _library, _tables

_REFUSED = 1
_Json = dict[str, Any]


def main(arguments: Sequence[str]) -> int:
    """The native program has validated the options."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    divide = arguments.index("--")
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--pod", action="append")
    parser.add_argument("--report", type=pathlib.Path)
    parser.add_argument("--json", action="store_true")
    options, shared = parser.parse_known_args(arguments[:divide])
    pods = list(dict.fromkeys(options.pod))
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = list(pool.map(lambda pod: _run(pod, [*shared, *arguments[divide:]]), pods))
    kernels = _merge(dict(zip(pods, (kernels for kernels, _ in runs), strict=True)))
    failures = {pod: failure for pod, (_, failure) in zip(pods, runs, strict=True) if failure}
    report = json.dumps({"pods": pods, "kernels": kernels, "unfinished": failures}, indent=2)
    print(report if options.json else _table(pods, kernels))
    if not options.json:
        _explain(kernels)
    for failure, where in _group(failures).items():
        print(
            f"drypod: on {', '.join(where)} the script did not finish:\n{failure}", file=sys.stderr
        )
    if options.report:
        try:
            _library.write_file(options.report, f"{report}\n")
        except ValueError as error:
            print(f"drypod: {error}", file=sys.stderr)
            return _library.BAD_INPUT
    if any(on["verdict"] == "refused" for kernel in kernels for on in kernel["pods"].values()):
        return _REFUSED
    return _library.BAD_INPUT if failures else 0


def _run(pod: str, arguments: Sequence[str]) -> tuple[list[_Json], str]:
    """Returns the kernels that the script compiled, and its output if it did not finish."""
    with tempfile.NamedTemporaryFile("r") as verdicts:
        run = subprocess.run(
            [
                sys.executable,
                "-P",
                "-m",
                "drypod._verdicts",
                verdicts.name,
                f"--pod={pod}",
                *arguments,
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            check=False,
        )
        failure = run.returncode and (run.stderr.rstrip() or f"its status was {run.returncode}")
        return [json.loads(line) for line in verdicts], failure or ""


def _merge(by_pod: dict[str, list[_Json]]) -> list[_Json]:
    """A kernel may come in several variants, which are matched between pods by their order."""
    rows: dict[tuple[str, int], _Json] = {}
    for pod, kernels in by_pod.items():
        variants: collections.Counter[str] = collections.Counter()
        for kernel in kernels:
            outcome = kernel.pop("outcome")
            key = json.dumps(kernel)
            variants[key] += 1
            rows.setdefault((key, variants[key]), kernel | {"pods": {}})["pods"][pod] = outcome
    return list(rows.values())


def _table(pods: Sequence[str], kernels: Sequence[_Json]) -> str:
    if not kernels:
        return "The script compiled no kernel."
    rows = [["Kernel", "Line", "Results", *pods]]
    for kernel in kernels:
        line = f"{os.path.basename(kernel['file'])}:{kernel['line']}" if kernel["file"] else ""
        cells = [kernel["name"], line, " ".join(kernel["results"])]
        rows.append(
            [*map(_tables.printable, cells), *(_cell(kernel["pods"].get(pod)) for pod in pods)]
        )
    return _tables.align(rows)


def _cell(outcome: _Json | None) -> str:
    if outcome is None:
        return "not reached"
    used, limit = (outcome[key] / 2**20 for key in ("vmem_bytes", "vmem_limit_bytes"))
    return f"{outcome['verdict']}, {used:.3g} of {limit:.3g} MiB"


def _explain(kernels: Sequence[_Json]) -> None:
    for kernel in kernels:
        reports = {
            p: _library.render(on["findings"]) for p, on in kernel["pods"].items() if on["findings"]
        }
        for report, where in _group(reports).items():
            print(f"\n{_tables.printable(kernel['name'])} on {', '.join(where)}:\n{report}", end="")


def _group(texts: dict[str, str]) -> dict[str, list[str]]:
    """The pods that have each text."""
    groups = collections.defaultdict(list)
    for pod, text in texts.items():
        groups[text].append(pod)
    return groups


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
