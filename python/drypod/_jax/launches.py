"""Takes the launches that need our attention off jaxlib's fast path, which bypasses Python.

XLA:CPU hands a launch to its devices one at a time. Two threads can so queue two launches in
different orders on different devices, which then wait for each other. While the program has a
second thread, launches on several devices take turns. A launch with large results is first checked
for room. A profile counts every launch. And the fast path would raise a kernel's fault as a
ValueError, if XLA runs the launch at once. That can be put right only for a function that was
compiled ahead of time, since `jit` hands its caller the fast path itself.
"""

import contextlib
import contextvars
import functools
import threading
import weakref
from typing import Any

import jax
from jax._src.interpreters import pxla
from jax._src.lib import _jax

from drypod._jax import backend, memory, programs
from drypod._jax.patching import wrap
from drypod._xla.footprint import Buffer

_turn = threading.RLock()
_may_race = False  # whether a launch on several devices has a fast path
_results: weakref.WeakKeyDictionary[Any, list[Buffer]] = weakref.WeakKeyDictionary()
_with_kernels: set[bytes] = set()  # fingerprints
_restores_faults = contextvars.ContextVar("restores_faults", default=False)


def note_kernels(executable: Any) -> None:
    _with_kernels.add(executable.fingerprint)


def forget_fast_paths() -> None:
    _jax.PjitFunctionCache.clear_all()


def hook() -> None:
    # If the caller is the only thread, no launch is under way on the fast path.
    @wrap(threading.Thread, "start")
    def _(original: Any, thread: threading.Thread) -> None:
        global _may_race
        if _may_race and _is_users(thread):
            _may_race = False
            forget_fast_paths()
        original(thread)

    make_fast_path = pxla.MeshExecutableFastpathData

    def fast_path(executable: Any, tree: Any, ins: Any, outs: Any, avals: Any, *rest: Any) -> Any:
        global _may_race
        if job := backend.job_of(executable.client):
            if (
                job.session.is_profiling()
                or (executable.fingerprint in _with_kernels and not _restores_faults.get())
                or memory.is_large(executable.client, memory.shards_of(avals, outs))
            ):
                return None
            if len(executable.local_devices()) > 1:
                if any(map(_is_users, threading.enumerate())):
                    return None
                _may_race = True
        return make_fast_path(executable, tree, ins, outs, avals, *rest)

    setattr(pxla, "MeshExecutableFastpathData", fast_path)  # noqa: B010

    @wrap(pxla.MeshExecutable, "create_cpp_call")
    def _(original: Any, executable: Any, *args: Any) -> Any:
        call = original(executable, *args)
        has_kernels = call and executable.xla_executable.fingerprint in _with_kernels
        return functools.partial(_call_restoring_faults, call) if has_kernels else call

    @wrap(pxla.ExecuteReplicated, "__call__")
    def _(original: Any, launch: Any, *arguments: Any) -> Any:
        job = backend.job_of(launch.backend)
        if job is None:
            return original(launch, *arguments)
        _require_room(launch)
        with _turn if len(launch._local_devices) > 1 else contextlib.nullcontext():
            if job.session.is_profiling() and (program := programs.find(launch.xla_executable)):
                program.plan().launch()
            return original(launch, *arguments)


def _call_restoring_faults(call: Any, /, *args: Any, **kwargs: Any) -> Any:
    token = _restores_faults.set(True)
    try:
        return call(*args, **kwargs)
    except ValueError as error:
        if "drypod found a fault" not in str(error) and "drypod's cluster" not in str(error):
            raise
        raise jax.errors.JaxRuntimeError(*error.args) from None
    finally:
        _restores_faults.reset(token)


def _is_users(thread: threading.Thread) -> bool:
    return thread is not threading.main_thread() and not thread.name.startswith("drypod")


def _require_room(launch: Any) -> None:
    if launch not in _results:
        handler = launch.out_handler
        results = memory.shards_of(handler.out_avals, handler.out_shardings)
        if memory.is_large(launch.backend, results):
            reused = memory.reused_results(launch.xla_executable)
            results = memory.shards_of(
                *(
                    [
                        item
                        for i, item in enumerate(items)
                        if i + len(launch.ordered_effects) not in reused
                    ]
                    for items in (handler.out_avals, handler.out_shardings)
                )
            )
        _results[launch] = results
    memory.require_room(launch._local_devices, _results[launch])
