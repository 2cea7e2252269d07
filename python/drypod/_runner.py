"""What `drypod run` starts: `main`, with `OPTION... -- SCRIPT [ARGUMENT...]`."""

import functools
import importlib.util
import io
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Sequence

from drypod import _interrupts, _library, _session

run_as_main = functools.partial(runpy.run_path, run_name="__main__")


def main(arguments: Sequence[str]) -> int:
    divide = arguments.index("--")
    return run_job(arguments[:divide], lambda: run(list(arguments[divide + 1 :]), run_as_main))


def run_job(options: Sequence[str], script: Callable[[], int]) -> int:
    """Returns the script's own status; the job's outcome is added to it at exit."""
    _interrupts.watch(_session.interrupt, may_end_process=True)
    try:
        _session.select(options)
    except (ImportError, RuntimeError, ValueError) as error:
        print(f"drypod: {error}", file=sys.stderr)
        is_cluster = isinstance(error, _library.ClusterError)
        return _library.CLUSTER_FAILED if is_cluster else _library.BAD_INPUT
    except KeyboardInterrupt:
        return _interrupts.INTERRUPTED
    installation = _session.installed()
    installation.session.guard_exit()
    # Kernels print straight to the descriptor, and the script's lines should keep their place.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        status = script()
    except SystemExit as ending:
        status = _status_of(ending)
    except BaseException as error:
        controllers = installation.session.controllers
        has_journal = controllers is None or controllers.index == 0
        _print_traceback(error, has_journal and not installation.has_taken_findings)
        status = _interrupts.INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    _session.set_script_status(status)
    return status


def run(command: list[str], run_path: Callable[[str], object]) -> int:
    """Runs a script with `run_path`, or else a module."""
    if command[0] != "-m":
        sys.argv = command
        sys.path.insert(0, os.path.dirname(os.path.realpath(command[0])))
        run_path(os.path.abspath(command[0]))
        return 0
    sys.argv = command[1:]
    sys.path.insert(0, os.getcwd())
    if importlib.util.find_spec(command[1].partition(".")[0]) is None:
        print(f"drypod: there is no module {command[1]}", file=sys.stderr)
        return _library.BAD_INPUT
    runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    return 0


def _status_of(ending: SystemExit) -> int:
    if ending.code is None or isinstance(ending.code, int):
        return ending.code or 0
    print(ending.code, file=sys.stderr)
    return 1


def _print_traceback(error: BaseException, report_follows: bool) -> None:
    """Leaves out our own frames, and a report that is about to be printed."""
    frames = error.__traceback__
    ours = (os.path.dirname(__file__) + os.sep, runpy.run_path.__code__.co_filename)
    while frames and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    if report_follows and f"{_library.FAULT_CODE} drypod found" in str(error):
        lines = ["Traceback (most recent call last):\n", *traceback.format_tb(frames)]
        print(*lines, f"{type(error).__name__}: drypod found a fault:", sep="", file=sys.stderr)
    else:
        sys.excepthook(type(error), error.with_traceback(frames), frames)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
