"""Adds the emulated devices to the profiles that `jax.profiler` takes."""

import functools
import gzip
import inspect
import json
import pathlib
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax._src import profiler

from drypod import _profile, _session
from drypod._jax.patching import wrap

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
    for module in (jax.profiler, profiler):
        vars(module).update(start_trace=start, stop_trace=stop)


class _Devices:
    """Our part of one of JAX's profiles."""

    def __init__(self, log_dir: object, profiler_options: object) -> None:
        configuration = getattr(profiler_options, "advanced_configuration", {})
        options = {key: value for key, value in configuration.items() if key in _profile.OPTIONS}
        self._directory = None if log_dir is None else _local_folder(str(log_dir))
        self._profile: _profile.Profile | None = _profile.Profile(self._directory, options)
        self._earlier_files: set[tuple[int, pathlib.Path]] | None = None

    def expect_host_file(self) -> None:
        self._earlier_files = self._host_files()

    def end(self) -> None:
        """Joins the file that JAX has written since `expect_host_file`. Only one call counts."""
        profile, self._profile = self._profile, None
        if profile is not None:
            earlier = self._earlier_files
            written = () if earlier is None else self._host_files() - earlier
            profile.end(max(written)[1] if written else "")

    def _host_files(self) -> set[tuple[int, pathlib.Path]]:
        """Returns JAX's profiles in the directory, each with its modification time."""
        files = self._directory.glob("plugins/profile/*/*.xplane.pb") if self._directory else ()
        return {(file.stat().st_mtime_ns, file) for file in files}


def _joined(
    jax_start: Function, jax_stop: Function, settings_of: Callable[..., Mapping[str, Any]]
) -> tuple[Function, Function]:
    """Wraps JAX's pair to start and end our profile too. `settings_of` names start's arguments."""
    running: list[_Devices] = []  # JAX allows one at a time
    stopping: list[_Devices] = []

    @functools.wraps(jax_start)
    def start(*args: Any, **kwargs: Any) -> Any:
        # JAX refuses a second profile, and has its own to itself while there is no pod.
        if running or not _session.has_pod():
            return jax_start(*args, **kwargs)
        given = settings_of(*args, **kwargs)
        devices = _Devices(given["log_dir"], given.get("profiler_options"))
        try:
            started = jax_start(*args, **kwargs)
        except BaseException:
            devices.end()
            raise
        running.append(devices)
        return started

    @functools.wraps(jax_stop)
    def stop(*args: Any) -> Any:
        if not running:
            return jax_stop(*args)
        devices = running.pop()
        devices.expect_host_file()
        stopping.append(devices)
        try:
            return jax_stop(*args)
        finally:
            stopping.remove(devices)
            devices.end()

    # This cannot wait for the end of `stop`, which may first serve the file to a browser.
    @wrap(profiler, "_write_perfetto_trace_file")
    def _(original: Any, log_dir: Any) -> Any:
        trace = original(log_dir)
        if stopping:
            stopping[-1].end()
            _add_devices(trace)
        return trace

    return start, stop


def _local_folder(log_dir: str) -> pathlib.Path:
    """Returns where the devices go. As in JAX, a `file` URL's host is ignored and nothing in its
    path is unescaped."""
    url = re.fullmatch(r"([A-Za-z][A-Za-z0-9.]*)://[^/]*(.*)", log_dir)
    if url is None:
        return pathlib.Path(log_dir).absolute()
    if url[1] == "file":
        return pathlib.Path(url[2]).absolute()
    folder = tempfile.mkdtemp(prefix="drypod-profile-")
    print(
        f"drypod: only JAX's own events will go to {log_dir}. The emulated devices need a local "
        f"folder, and will go to {folder}",
        file=sys.stderr,
    )
    return pathlib.Path(folder)


def _add_devices(perfetto_file: pathlib.Path) -> None:
    """Adds the Chrome trace that lies beside JAX's, with processes numbered after JAX's own."""
    trace = json.loads(gzip.decompress(perfetto_file.read_bytes()))
    devices = json.loads(perfetto_file.with_name("drypod.trace.json").read_bytes())["traceEvents"]
    last = max((event.get("pid", 0) for event in trace["traceEvents"]), default=0)
    for event in devices:
        event["pid"] += last
    trace["traceEvents"] += devices
    perfetto_file.write_bytes(gzip.compress(json.dumps(trace).encode(), compresslevel=1))
