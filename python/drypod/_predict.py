"""What `drypod predict` starts. With several pods, it runs itself once for each."""

import argparse
import concurrent.futures
import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from drypod import _library, _runner, _session, _tables

_STABLEHLO = (".bc", ".bytecode", ".mlir", ".mlirbc", ".stablehlo")
_SAFE_PATH = ["-P"] if sys.version_info >= (3, 11) else []
_Json = dict[str, Any]
# Each is given the prediction's step.
_COLUMNS: dict[str, Callable[[_Json], str]] = {
    "Chips": lambda step: str(step["chips"]),
    "Step": lambda step: f"{step['seconds']:.4g} s",
    "TFLOP/s a chip": lambda step: f"{step['flops_per_second'] / 1e12:.4g}",
    "Of peak": lambda step: f"{step['flops_utilization']:.0%}",
    "Exposed transfers": lambda step: f"{step['exposed_communication_seconds']:.3g} s",
    "HBM": lambda step: _describe_memory(step["memory"]),
    "Energy": lambda step: f"{step['energy_joules'] / 1000:.4g} kJ",
}


def main(arguments: Sequence[str]) -> int:
    """The native program has validated the options."""
    divide = arguments.index("--")
    command = list(arguments[divide + 1 :])
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--pod", action="append")
    parser.add_argument("--report", type=pathlib.Path)
    parser.add_argument("--profile", type=pathlib.Path)
    options, shared = parser.parse_known_args(arguments[:divide])
    pods = list(dict.fromkeys(options.pod))
    if len(pods) > 1:
        return _compare(pods, options.report, options.profile, [*shared, "--", *command])
    files = [f"--{name}={path}" for name in ("report", "profile") if (path := vars(options)[name])]
    run = _launch_module if command[0].lower().endswith(_STABLEHLO) else _run_script
    return _runner.run_job([f"--pod={pods[0]}", "--predict", *files, *shared], lambda: run(command))


def _run_script(command: list[str]) -> int:
    """ttnn's kernels run with their data, since only running them tells what they do."""
    if _session.serves_ttnn():
        return _runner.run(command, _runner.run_as_main)
    from drypod import _dry_run

    return _dry_run.run(command)


def _launch_module(command: list[str]) -> int:
    from drypod._jax import prediction

    try:
        if len(command) > 1:
            raise ValueError(f"it takes no arguments, and {command[1]} follows it")
        prediction.launch_module(pathlib.Path(command[0]).read_bytes())
    except (OSError, ValueError) as error:
        print(f"drypod: cannot predict {command[0]}: {error}", file=sys.stderr)
        return _library.BAD_INPUT
    return 0


def _compare(
    pods: Sequence[str],
    report: pathlib.Path | None,
    profile: pathlib.Path | None,
    arguments: Sequence[str],
) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = dict(
            zip(pods, pool.map(lambda pod: _run(pod, profile, arguments), pods), strict=True)
        )
    rows = [["Pod", *_COLUMNS]]
    for pod, (run, results) in runs.items():
        step = results.get("prediction", {}).get("step")
        if run.returncode != 0:
            cause = run.stderr.rstrip() or f"its status was {run.returncode}"
            print(f"drypod: on {pod} the script did not finish:\n{cause}", file=sys.stderr)
        if run.returncode == 0 and step:
            rows.append([pod, *(cell(step) for cell in _COLUMNS.values())])
        else:
            cause = "out of memory" if "RESOURCE_EXHAUSTED" in run.stderr else "failed"
            rows.append(
                [pod, "", cause if run.returncode else "nothing ran", *[""] * (len(_COLUMNS) - 2)]
            )
    print(_tables.align(rows))
    predictions = [results.get("prediction", {}) for _, results in runs.values()]
    notes = dict.fromkeys(note for each in predictions for note in each.get("notes", ()))
    print("", *map(_tables.printable, notes), sep="\n")
    if report:
        reports = {pod: results for pod, (_, results) in runs.items()}
        try:
            _library.write_file(report, json.dumps({"pods": reports}, indent=2) + "\n")
        except ValueError as error:
            print(f"drypod: {error}", file=sys.stderr)
            return _library.BAD_INPUT
    return next((max(run.returncode, 1) for run, _ in runs.values() if run.returncode), 0)


def _run(
    pod: str, profile: pathlib.Path | None, arguments: Sequence[str]
) -> tuple[subprocess.CompletedProcess[str], _Json]:
    """Also returns the pod's report."""
    with tempfile.TemporaryDirectory() as folder:
        report = pathlib.Path(folder, "report.json")
        own = [f"--pod={pod}", f"--report={report}"]
        if profile:
            own.append(f"--profile={profile / pod.replace(':', '_')}")
        run = subprocess.run(
            [sys.executable, *_SAFE_PATH, "-m", "drypod._predict", *own, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            check=False,
        )
        return run, json.loads(report.read_bytes()) if report.exists() else {}


def _describe_memory(memory: _Json) -> str:
    used = sum(memory[f"{role}_bytes"] for role in ("argument", "result", "temporary"))
    return f"{used / 2**30:.3g} of {memory['limit_bytes'] / 2**30:.3g} GiB"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
