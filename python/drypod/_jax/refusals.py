"""Refuses, while a program is compiled, the kernels that a TPU's compiler would refuse."""

import base64
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax._src.pallas.mosaic import error_handling

from drypod import _jax, _library
from drypod._jax import backend, caching

_LIMIT_FLAG = "xla_tpu_scoped_vmem_limit_kib"
_Finding = dict[str, Any]

# If set, it gets each kernel with its verdict and its errors, and nothing is raised.
observer: Callable[[Mapping[str, Any], Mapping[str, Any], Sequence[_Finding]], None] | None = None


def judge(
    kernels: Sequence[Mapping[str, Any]],
    pod: Mapping[str, Any],
    flags: Mapping[str, str],
    job: backend.Job | None,
) -> None:
    """Raises what JAX would on a TPU. The job's options may silence a finding."""
    if not kernels:
        return
    settings = {
        "chip": base64.b64encode(bytes.fromhex(pod["chip"])).decode(),
        "jax_version": _jax.version(),
        "scoped_vmem_bytes": _scoped_limit(flags),
    }
    errors = []
    for request, kernel in {json.dumps(settings | {"kernel": k}): k for k in kernels}.items():
        try:
            verdict = caching.verify(request)
        except ValueError as error:
            raise jax.errors.JaxRuntimeError(f"INVALID_ARGUMENT: {error}") from None
        own = [finding for finding in verdict["findings"] if finding["severity"] == "error"]
        if job and verdict["findings"]:
            own = job.session.admit(verdict["findings"])
        if observer:
            observer(kernel, verdict, own)
        else:
            errors += own
    if errors:
        raise _exception_for(errors)


def _scoped_limit(flags: Mapping[str, str]) -> int | None:
    kibibytes = flags.get(_LIMIT_FLAG, "-1")
    if not re.fullmatch(r"-1|\d{1,12}", kibibytes):
        raise ValueError(f"{_LIMIT_FLAG} must be a number of KiB, and is {kibibytes!r}")
    # That is the flag's default, which leaves the choice to the chip.
    return None if kibibytes == "-1" else int(kibibytes) * 1024


def _exception_for(errors: Sequence[_Finding]) -> Exception:
    """Mosaic's passes come before XLA's allocation, and JAX ends their traceback in the kernel."""
    report = (
        f"{_library.FAULT_CODE} While compiling, drypod found a fault:\n{_library.render(errors)}"
    )
    refusal = next((error for error in errors if error["kind"] == "will-not-compile"), None)
    if refusal is None:
        memory = re.search(r"[VS]MEM", errors[0]["message"])
        space = memory[0].lower() if memory else "sflag"
        exhausted: Exception = jax.errors.JaxRuntimeError(
            f"RESOURCE_EXHAUSTED: Ran out of memory in memory space {space}: {report}"
        )
        return exhausted
    frames = [
        error_handling.RawFrame(frame["function"], frame["file"], frame["line"], frame["column"])
        for frame in refusal["sites"][0]["stack"]
    ]
    error: Exception = error_handling.MosaicError(
        f"INTERNAL: Mosaic failed to compile TPU kernel: {report}"
    )
    return error.with_traceback(
        error_handling.traceback_from_raw_frames(frames) if frames else None
    )
