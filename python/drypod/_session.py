"""This process's one emulated pod, from `install` to exit."""

import atexit
import contextlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from drypod import _library


class Installation:
    """A job that JAX is connected to."""

    def __init__(self, options: Sequence[str]) -> None:
        # JAX takes itself for a TPU host, and must not go looking for a metadata server.
        os.environ["TPU_SKIP_MDS_QUERY"] = "1"
        from drypod import _jax_internals, _profile_jax

        _jax_internals.check_usable()
        self.session = _library.Session(options)
        self._process = os.getpid()
        # If set, it is combined with the job's outcome into the process's exit status.
        self.script_status: int | None = None
        self.has_taken_findings = False
        atexit.register(self._close)
        _jax_internals.connect(self.session)
        _profile_jax.hook()

    def take_findings(self) -> list[dict[str, Any]]:
        wait_for_jax()
        self.has_taken_findings = True
        return self.session.take_findings()

    def _close(self) -> None:
        if os.getpid() != self._process:
            return
        if not self.script_status:
            wait_for_jax()
        _flush()
        status = self.session.close(self.script_status or 0)
        if self.session.controllers:
            _leave_other_processes(status)
        if self.script_status not in (None, status):
            os._exit(status)


# JAX's backend is process-wide, so the installation is too.
_installation: Installation | None = None


def start(options: Sequence[str]) -> Installation:
    """As `install`, with the options spelt as on the command line."""
    global _installation
    if _installation is not None:
        raise RuntimeError("drypod is already installed in this process")
    _installation = Installation(options)
    return _installation


def install(pod: str, **options: object) -> None:
    """Makes JAX's devices the chips of an emulated pod, such as "v5p:8".

    Call it before JAX starts its backend. The options are those of `drypod run`, spelt with
    underscores. One that may be repeated takes a list, and a switch takes a bool.

    Raises:
        ValueError: the pod or an option is wrong.
        RuntimeError: JAX has started, or its version is not supported.
        ClusterError: the other hosts could not be started.
    """
    arguments = [f"--pod={pod}"]
    for name, setting in options.items():
        values = setting if isinstance(setting, list | tuple) else [setting]
        arguments += [f"--{name.replace('_', '-')}={v}" for v in values if v is not None]
    start(arguments)


def installed() -> Installation:
    if _installation is None:
        raise RuntimeError("drypod is not installed: use `drypod run` or call drypod.install")
    return _installation


def take_findings() -> list[dict[str, Any]]:
    """Waits for JAX's pending results, and then returns and clears the findings so far."""
    return installed().take_findings()


def wait_for_jax() -> None:
    import jax

    from drypod import _jax_internals

    if not _jax_internals.backend_has_started():
        return
    # A failure has already become a finding, or ended the cluster.
    for array in jax.live_arrays():
        with contextlib.suppress(RuntimeError):
            array.block_until_ready()
    with contextlib.suppress(RuntimeError):
        jax.effects_barrier()


def _leave_other_processes(status: int) -> None:
    """JAX's shutdown waits for every process and aborts if one is lost, so skip it then."""
    import jax

    if status == _library.CLUSTER_FAILED:
        os._exit(status)
    jax.distributed.shutdown()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
