"""Adds the emulated devices to the profiles that `jax.profiler` takes."""

import functools
import inspect
import pathlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

import jax

from drypod import _profile, _session

Function = Callable[..., Any]


def hook() -> None:
    if session := getattr(jax.profiler, "ProfileSession", None):
        # In a JAX that has this class, every other way to profile goes through it.
        session.start, session.stop = _joined(session.start, session.stop, vars)
        return

    signature = inspect.signature(jax.profiler.start_trace)
    start, stop = _joined(
        jax.profiler.start_trace,
        jax.profiler.stop_trace,
        lambda *args, **kwargs: signature.bind(*args, **kwargs).arguments,
    )
    # `jax.profiler.trace` finds them in the module that defines them.
    for module in (jax.profiler, sys.modules[start.__module__]):
        vars(module).update(start_trace=start, stop_trace=stop)


def _joined(
    jax_start: Function, jax_stop: Function, settings_of: Callable[..., Mapping[str, Any]]
) -> tuple[Function, Function]:
    """Wraps JAX's pair to start and end our profile too. `settings_of` names start's arguments."""
    running: list[tuple[_profile.Profile, pathlib.Path | None]] = []  # JAX allows one at a time

    @functools.wraps(jax_start)
    def start(*args: Any, **kwargs: Any) -> Any:
        # JAX refuses a second profile, and has its own to itself while there is no pod.
        if running or not _session.has_pod():
            return jax_start(*args, **kwargs)
        given = settings_of(*args, **kwargs)
        configuration = getattr(given.get("profiler_options"), "advanced_configuration", {})
        options = {key: value for key, value in configuration.items() if key in _profile.OPTIONS}
        directory = None if given["log_dir"] is None else pathlib.Path(given["log_dir"]).absolute()
        profile = _profile.Profile(directory, options)
        try:
            started = jax_start(*args, **kwargs)
        except BaseException:
            profile.end()
            raise
        running.append((profile, directory))
        return started

    @functools.wraps(jax_stop)
    def stop(*args: Any) -> Any:
        if not running:
            return jax_stop(*args)
        profile, directory = running.pop()
        before = _host_files(directory)
        try:
            return jax_stop(*args)
        finally:
            written = _host_files(directory) - before
            profile.end(max(written)[1] if written else "")

    return start, stop


def _host_files(directory: pathlib.Path | None) -> set[tuple[int, pathlib.Path]]:
    """Returns JAX's profiles in the directory, each with its modification time."""
    files = directory.glob("plugins/profile/*/*.xplane.pb") if directory else ()
    return {(file.stat().st_mtime_ns, file) for file in files}
