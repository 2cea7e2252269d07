"""`drypod.profile` and `drypod.predict`: time and power, for a part of a script."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from drypod import _session

_LEVEL = "tpu_power_trace_level"
_SWITCHES = {
    "e2e_enable_fw_throttle_event": "fw_throttle_events",
    "e2e_enable_fw_power_level_event": "fw_power_level_events",
    "e2e_enable_fw_thermal_event": "fw_thermal_events",
}
# From each spelling to XProf's: with the `tpu_` prefix, without it, and as the flag is spelt.
OPTIONS = {_LEVEL: _LEVEL, "power_trace_level": _LEVEL} | {
    spelling: name for name, flag in _SWITCHES.items() for spelling in (name, f"tpu_{name}", flag)
}
_UNSET = -1


class Profile:
    """Once it has ended, `prediction` is what `--report` would hold under that name."""

    def __init__(
        self, directory: str | os.PathLike[str] | None, options: Mapping[str, Any]
    ) -> None:
        settings = _read_options(options)
        self._session = _session.installed().session
        self.prediction: dict[str, Any] = {}
        _session.wait_for_jax()
        path = b"" if directory is None else os.fsencode(os.path.abspath(directory))
        self._number = int(self._session.request("drypod_open_profile", path, *settings))
        _choose_dispatch_again()

    def end(self, host_file: str | os.PathLike[str] = "") -> None:
        """If `host_file` is a profile that JAX has written, the devices are added to it."""
        _session.wait_for_jax()
        answer = self._session.request("drypod_close_profile", self._number, os.fsencode(host_file))
        _choose_dispatch_again()
        self.prediction = json.loads(answer)


def _choose_dispatch_again() -> None:
    """JAX's fast path is closed only while a profile is open."""
    if _session.serves_ttnn():
        return
    from drypod._jax import launches

    launches.forget_fast_paths()


@contextlib.contextmanager
def profile(
    directory: str | os.PathLike[str] | None = None, **options: int | bool
) -> Iterator[Profile]:
    """Predicts the time and power of what runs inside it, and prints a summary.

    As with JAX's profiler, block on the results inside it.

    With a directory, it also writes a profile for XProf and Perfetto there. The options add tracks:
    `tpu_power_trace_level` (0, 1 or 2), `e2e_enable_fw_throttle_event`,
    `e2e_enable_fw_power_level_event` and `e2e_enable_fw_thermal_event`. Each is known with and
    without the `tpu_` prefix.

    Raises:
        ValueError: an option is wrong, or the directory cannot be written.
        RuntimeError: drypod is not installed.
    """
    opened = Profile(directory, options)
    try:
        yield opened
    finally:
        opened.end()


def predict(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Returns the prediction for one call of `function`, as a profile has it, and runs nothing.

    An argument may be a `jax.ShapeDtypeStruct`, with or without a sharding. Pass a real array where
    its values steer a kernel, as the lengths of sequences do. It prints nothing, and no profile
    counts it.

    Raises:
        RuntimeError: drypod is not installed.
        ValueError: a kernel hangs or faults without its data, so that the call has no time.
        Exception: what JAX raises on a TPU, if the function would not compile or fit there.
    """
    if _session.installed().serves_ttnn:
        raise RuntimeError("ttnn's ops cannot be predicted without running; use drypod.profile")
    from drypod._jax import prediction

    return prediction.predict(function, args, kwargs)


def _read_options(options: Mapping[str, Any]) -> list[int]:
    settings = dict.fromkeys((_LEVEL, *_SWITCHES), _UNSET)
    for spelling, value in options.items():
        if spelling not in OPTIONS:
            raise ValueError(f"unknown profile option {spelling}; there are {', '.join(settings)}")
        name = OPTIONS[spelling]
        if value not in ((0, 1, 2) if name == _LEVEL else (False, True)) or isinstance(
            value, float
        ):
            wanted = "0, 1 or 2" if name == _LEVEL else "True or False"
            raise ValueError(f"{spelling} must be {wanted}, not {value!r}")
        if settings[name] not in (_UNSET, value):
            raise ValueError(f"{spelling} contradicts another spelling of {name}")
        settings[name] = int(value)
    return list(settings.values())
