"""libdrypod's C interface, which launcher/c_api/drypod.h declares."""

import ctypes
import dataclasses
import functools
import json
import os
import pathlib
import weakref
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

NATIVE = pathlib.Path(__file__).parent / "_native"
_FAULT = 1
BAD_INPUT = 2
CLUSTER_FAILED = 3
# The code of core/base/error.h, which reaches us inside the text of XLA's errors.
FAULT_CODE = "[drypod:fault]"

# XLA numbers the CPU devices of each process from a multiple of this.
_IDS_PER_PROCESS = 2048
_RANK_CLAIM = "DRYPOD_RANK_CLAIM"


class ClusterError(RuntimeError):
    """A host could not be started or reached."""


class XlaTarget(ctypes.Structure):
    """The addresses that XLA needs to call drypod."""

    _fields_ = (
        *(
            (name, ctypes.c_void_p)
            for name in ("instantiate", "execute", "dot", "state_id", "state_info")
        ),
        ("job", ctypes.c_int),
    )


@dataclasses.dataclass(frozen=True)
class Controllers:
    """The ranks of a multi-controller job."""

    index: int  # of this process
    chips: Sequence[Sequence[int]]  # by process, in the order of its devices

    @property
    def own_chips(self) -> Sequence[int]:
        return self.chips[self.index]

    def chip_of(self, process: int, device_id: int) -> int:
        return self.chips[process][device_id % _IDS_PER_PROCESS]


class Session:
    """A running job. Raises ValueError for bad options, and ClusterError.

    On a rank of `mpirun` other than the first, unless the job is multi-controller, it hosts chips
    until the job ends, and then exits.
    """

    def __init__(self, options: Sequence[str]) -> None:
        self.options = tuple(options)
        self._handle = ctypes.c_void_p()
        pod = _call("drypod_open", len(options), _words(options), ctypes.byref(self._handle))
        if not self._handle:
            raise SystemExit(0)
        self.pod: dict[str, Any] = json.loads(pod)
        controllers = self.pod.get("controllers")
        self.controllers = Controllers(**controllers) if controllers else None
        # The library has set it, and `os.environ` is only a copy, which children often get.
        if claim := self.pod.get("rank_claim"):
            os.environ[_RANK_CLAIM] = claim

    def guard_exit(self) -> None:
        """From now on, the process is ended if it keeps running after its job has failed."""
        _load().drypod_guard_exit(self._handle)

    def connect_xla(self) -> XlaTarget:
        _load().drypod_connect_xla.restype = XlaTarget
        target: XlaTarget = _load().drypod_connect_xla(self._handle)
        return target

    def begin_executable(self, device_ids: Iterable[int]) -> None:
        # A positive 32-bit number, which is the same in every process.
        _load().drypod_begin_executable(zlib.crc32(repr(sorted(device_ids)).encode()) >> 1 or 1)

    def relay(self, rank: int, descriptor: int) -> None:
        """Joins a connected socket, which it takes over, to the one that `rank` gives for us."""
        _load().drypod_relay(self._handle, rank, descriptor)

    def take_findings(self) -> list[dict[str, Any]]:
        return list(json.loads(_call("drypod_take_findings", self._handle))["findings"])

    def admit(self, findings: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Records a verdict's findings, and returns the errors that the options do not silence."""
        report = json.dumps({"findings": findings}).encode()
        return list(json.loads(_call("drypod_admit", self._handle, report))["findings"])

    def interrupt(self) -> None:
        """Stops the kernels that are running or queued. Any thread may call it."""
        _load().drypod_interrupt(self._handle)

    def hand_over(self) -> str:
        """Returns its findings for another job to take over, and will write none itself."""
        return _call("drypod_hand_over", self._handle)

    def take_over(self, handover: str) -> None:
        _call("drypod_take_over", self._handle, handover.encode())

    def is_profiling(self) -> bool:
        return bool(self._handle) and bool(_load().drypod_is_profiling(self._handle))

    def request(self, function: str, *arguments: int | bytes) -> str:
        """Calls a function of the library that takes the session first, and returns its text."""
        return _call(function, self._handle, *arguments)

    def close(self, script_status: int) -> int:
        """Ends the job, and returns the exit status. Nothing may be called afterwards."""
        handle, self._handle = self._handle, ctypes.c_void_p()
        return int(_load().drypod_close(handle, script_status))


class Plan:
    """An XLA module that the timing model has priced. It takes a drypod.proto.Module."""

    def __init__(self, session: Session, message: Mapping[str, Any]) -> None:
        self._session = session
        self._handle = ctypes.c_void_p()
        text = json.dumps(message).encode()
        _call("drypod_plan_module", session._handle, text, ctypes.byref(self._handle))
        weakref.finalize(self, _load().drypod_free_module, self._handle)

    def launch(self) -> None:
        """Counts one run of it in the profiles that are open."""
        _load().drypod_launch_module(self._session._handle, self._handle)

    def predict(self) -> dict[str, Any]:
        return dict(json.loads(_call("drypod_predict_module", self._session._handle, self._handle)))


def require_xla() -> None:
    if not hasattr(_load(), "drypod_connect_xla"):
        raise ValueError("libdrypod was built without XLA's headers, so it cannot run JAX")


def has_tile_chips(options: Sequence[str]) -> bool:
    return bool(json.loads(_call("drypod_describe", len(options), _words(options)))["is_tile"])


def begin_ttnn_operation(name: str, callers: str) -> None:
    _call("drypod_begin_ttnn_operation", name.encode(), callers.encode())


def finish_ttnn_operation() -> None:
    """Waits for what ttnn has launched. Raises RuntimeError, with the report, for a fault."""
    _call("drypod_finish_ttnn_operation")


def use_ttnn_trace(action: str, number: int) -> None:
    """The action is begin, end, execute or release. Raises as `finish_ttnn_operation` does."""
    _call("drypod_use_ttnn_trace", action.encode(), number)
    finish_ttnn_operation()


def describe_pod(name: str, options: Sequence[str]) -> dict[str, Any]:
    """As `Session.pod`, for a pod that is not started. `options` may name chip files."""
    words = [*(word for word in options if word.startswith("--chip-file")), f"--pod={name}"]
    return dict(json.loads(_call("drypod_describe", len(words), _words(words))))


def verify(compilation: str) -> dict[str, Any]:
    """Takes and gives the messages of core/proto/verdict.proto."""
    return dict(json.loads(_call("drypod_verify", compilation.encode())))


def write_file(path: pathlib.Path, text: str) -> None:
    """Replaces the file only once the new one is whole. Raises ValueError."""
    _call("drypod_write_file", os.fsencode(path), text.encode())


def has_cache() -> bool:
    return bool(_call("drypod_has_cache"))


def find_in_cache(key: str) -> bytes | None:
    entry, size = ctypes.c_void_p(), ctypes.c_size_t()
    _call("drypod_find_in_cache", key.encode(), ctypes.byref(entry), ctypes.byref(size))
    contents = ctypes.string_at(entry, size.value) if entry else None
    _load().drypod_free(entry)
    return contents


def store_in_cache(key: str, contents: bytes) -> None:
    _call("drypod_store_in_cache", key.encode(), contents, ctypes.c_size_t(len(contents)))


def add_source(name: str, text: str) -> None:
    """Lets findings quote a source that is no file."""
    _load().drypod_add_source(*(word.encode(errors="replace") for word in (name, text)))


def render(findings: Sequence[dict[str, Any]]) -> str:
    return _call("drypod_render", json.dumps({"findings": findings}).encode())


@functools.cache
def _load() -> ctypes.CDLL:
    return ctypes.CDLL(str(NATIVE / "libdrypod.so"))


def _words(options: Sequence[str]) -> Any:
    return (ctypes.c_char_p * len(options))(*map(os.fsencode, options))


def _call(function: str, *arguments: object) -> str:
    result = ctypes.c_char_p()
    status = getattr(_load(), function)(*arguments, ctypes.byref(result))
    text = (result.value or b"").decode(errors="replace")
    _load().drypod_free(result)
    if status != 0:
        raise {_FAULT: RuntimeError, BAD_INPUT: ValueError}.get(status, ClusterError)(text)
    return text
