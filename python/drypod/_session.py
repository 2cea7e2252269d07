"""This process's emulated pods, from `install` to exit. JAX or ttnn sees one at a time."""

import atexit
import contextlib
import importlib.util
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

from drypod import _interrupts, _later_pods, _library, _ttnn


class FindingWarning(UserWarning):
    """A warning about a kernel, as pytest shows it."""

    __module__ = "drypod"


class Installation:
    """A job that JAX can be connected to, or else ttnn."""

    def __init__(self, options: Sequence[str], serves_ttnn: bool) -> None:
        self.serves_ttnn = serves_ttnn
        self.session = _library.Session(options)
        self.has_taken_findings = False

    def take_findings(self) -> list[dict[str, Any]]:
        wait_for_jax()
        self.has_taken_findings = True
        return self.session.take_findings()

    def close(self, script_status: int) -> int:
        status = self.session.close(script_status)
        if self.session.controllers and not self.serves_ttnn:
            from drypod._jax import distributed

            distributed.abandon()
        return status


# By their options. Each lasts until exit, so that a pod that is chosen again starts at once.
_installations: dict[tuple[str, ...], Installation] = {}
_current: Installation | None = None
_script_status: int | None = None
_failure = 0
_has_hooked_jax = False
_debugger_channel = _later_pods.take_channel()
_closing = threading.Lock()  # keeps an interrupt away from a job that is closing


def select(options: Sequence[str] | None) -> None:
    """As `install`, with the options spelt as on the command line. None leaves JAX with no pod."""
    global _current
    key = tuple(options or ())
    if _installations.get(key) is _current and (key in _installations or options is None):
        return
    serves_ttnn = options is not None and _library.has_tile_chips(options)
    if serves_ttnn:
        _ttnn.prepare()
    elif options is not None:
        _hook_jax()
    if options is not None and key not in _installations:
        _require_changeable(key)
        debugging = (
            [_later_pods.debugger_option(_debugger_channel)]
            if _debugger_channel and _installations
            else []
        )
        _installations[key] = Installation([*key, *debugging], serves_ttnn)
        if len(_installations) == 1:
            atexit.register(_close_all, os.getpid())
    wait_for_jax()
    if serves_ttnn:
        _ttnn.connect(_installations[key].session)
    _current = _installations.get(key)
    if _has_hooked_jax:
        from drypod._jax import backend

        backend.select(_current.session if _current and not serves_ttnn else None)


def _hook_jax() -> None:
    global _has_hooked_jax
    if importlib.util.find_spec("jax") is None:
        raise RuntimeError("a pod of TPUs needs JAX, and so Python 3.11 or later")
    _library.require_xla()
    # JAX takes itself for a TPU host, and must not go looking for a metadata server.
    os.environ["TPU_SKIP_MDS_QUERY"] = "1"
    from drypod import _jax

    _jax.hook()
    _has_hooked_jax = True


def _require_changeable(options: Sequence[str]) -> None:
    for earlier in _installations.values():
        if earlier.session.pod["transport"] == "mpi":
            raise RuntimeError("under mpirun or srun, a process cannot change its pod")
        for option in _files(options, "--record") & _files(earlier.session.options, "--record"):
            raise ValueError(f"two pods would write one file with {option}")


def _files(options: Sequence[str], *names: str) -> set[str]:
    joined = (
        f"{word}={after}" if "=" not in word else word
        for word, after in zip(options, [*options[1:], ""], strict=True)
    )
    return {option for option in joined if option.partition("=")[0] in names}


def interrupt() -> None:
    """Stops the kernels of every pod. Any thread may call it."""
    with _closing:
        for installation in list(_installations.values()):
            installation.session.interrupt()


def hand_over() -> list[tuple[tuple[str, ...], str]]:
    """Gives up the findings of each job, for another process to take over and write."""
    wait_for_jax()
    return [(key, each.session.hand_over()) for key, each in _installations.items()]


def take_over(options: Sequence[str], handover: str) -> None:
    if writer := _first_sharing_files(options):
        writer.session.take_over(handover)


def _first_sharing_files(options: Sequence[str]) -> Installation | None:
    """Of the jobs with one report or baseline, the first writes it."""
    names = ("--report", "--baseline")
    files = _files(options, *names)
    return next((each for key, each in _installations.items() if files & _files(key, *names)), None)


def set_script_status(status: int) -> None:
    """At exit, this is combined with the jobs' outcomes into the process's exit status."""
    global _script_status
    _script_status = status


def note_failure(status: int) -> None:
    """Tells the jobs that their run was cut short. The process's exit status stays its own."""
    global _failure
    _failure = status


def _close_all(owner: int) -> None:
    if os.getpid() != owner:
        return
    if not _script_status:
        wait_for_jax()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    status = _script_status or _failure
    for key, installation in _installations.items():
        if _first_sharing_files(key) not in (None, installation):
            take_over(key, installation.session.hand_over())
    with _closing:
        installations = list(_installations.values())
        _installations.clear()
    for installation in reversed(installations):
        status = installation.close(status)
    if _script_status not in (None, status):
        os._exit(status)


def install(pod: str, **options: object) -> None:
    """Makes JAX's devices the chips of an emulated pod, such as "v5p:8", or ttnn's "wormhole:1".

    The options are those of `drypod run`, spelt with underscores. One that may be repeated takes
    a list, and a switch takes a bool. Call it again to change the pod. Devices, meshes and arrays
    that exist already stay where they were.

    Raises:
        ValueError: the pod or an option is wrong.
        RuntimeError: JAX's or ttnn's version is not supported, or a rank of MPI changes its pod.
        ClusterError: the other hosts could not be started.
    """
    arguments = [f"--pod={pod}"]
    for name, setting in options.items():
        values = setting if isinstance(setting, list | tuple) else [setting]
        arguments += [f"--{name.replace('_', '-')}={v}" for v in values if v is not None]
    select(arguments)
    _interrupts.watch(interrupt, may_end_process=False)


def has_pod() -> bool:
    return _current is not None


def installed() -> Installation:
    if _current is None:
        raise RuntimeError("drypod is not installed: use `drypod run` or call drypod.install")
    return _current


def take_findings() -> list[dict[str, Any]]:
    """Waits for JAX's pending results, and then returns and clears the findings so far."""
    return installed().take_findings()


def serves_ttnn() -> bool:
    return _current is not None and _current.serves_ttnn


def wait_for_jax() -> None:
    """An op of ttnn has ended by the time that it returns."""
    if not _has_hooked_jax:
        return
    import jax

    from drypod import _jax

    if not _jax.backend_has_started():
        return
    # A failure has already become a finding, or ended the cluster.
    for array in jax.live_arrays():
        with contextlib.suppress(RuntimeError):
            array.block_until_ready()
    with contextlib.suppress(RuntimeError):
        jax.effects_barrier()
