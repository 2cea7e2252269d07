"""libdrypod's C interface, which launcher/c_api/drypod.h declares."""

import ctypes
import json
import pathlib
from collections.abc import Sequence
from typing import Any

from drypod._controllers import Controllers

NATIVE = pathlib.Path(__file__).parent / "_native"
BAD_INPUT = 2
CLUSTER_FAILED = 3
# The codes of core/base/error.h, which reach us inside the text of XLA's errors.
FAULT_CODE = "[drypod:fault]"
MOSAIC_REFUSAL_CODE = "[drypod:mosaic-refusal]"


class ClusterError(RuntimeError):
    """A host could not be started or reached."""


class XlaTarget(ctypes.Structure):
    """The addresses that XLA needs to call drypod."""

    _fields_ = tuple(
        (name, ctypes.c_void_p) for name in ("instantiate", "execute", "state_id", "state_info")
    )


class Session:
    """A running job. Raises ValueError for bad options, and ClusterError.

    On a rank of `mpirun` other than the first, unless the job is multi-controller, it hosts chips
    until the job ends, and then exits.
    """

    def __init__(self, options: Sequence[str]) -> None:
        self._library = ctypes.CDLL(str(NATIVE / "libdrypod.so"))
        if not hasattr(self._library, "drypod_connect_xla"):
            raise ValueError("libdrypod was built without XLA's headers, so it cannot run JAX")
        self._handle = ctypes.c_void_p()
        words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        pod = self._call("drypod_open", len(options), words, ctypes.byref(self._handle))
        if not self._handle:
            raise SystemExit(0)
        self.pod: dict[str, Any] = json.loads(pod)
        controllers = self.pod.get("controllers")
        self.controllers = Controllers(**controllers) if controllers else None

    def guard_exit(self) -> None:
        """From now on, the process is ended if it keeps running after its job has failed."""
        self._library.drypod_guard_exit(self._handle)

    def connect_xla(self) -> XlaTarget:
        self._library.drypod_connect_xla.restype = XlaTarget
        target: XlaTarget = self._library.drypod_connect_xla(self._handle)
        return target

    def begin_executable(self, device_set: int) -> None:
        self._library.drypod_begin_executable(device_set)

    def take_findings(self) -> list[dict[str, Any]]:
        return list(json.loads(self._call("drypod_take_findings", self._handle))["findings"])

    def request(self, function: str, *arguments: int | bytes) -> str:
        """Calls a function of the library that takes the session first, and returns its text."""
        return self._call(function, self._handle, *arguments)

    def close(self, script_status: int) -> int:
        """Ends the job, and returns the exit status. Nothing may be called afterwards."""
        return int(self._library.drypod_close(self._handle, script_status))

    def _call(self, function: str, *arguments: object) -> str:
        result = ctypes.c_char_p()
        status = getattr(self._library, function)(*arguments, ctypes.byref(result))
        text = (result.value or b"").decode(errors="replace")
        self._library.drypod_free(result)
        if status != 0:
            raise (ValueError if status == BAD_INPUT else ClusterError)(text)
        return text
