"""ttnn's traces. They need its fast dispatch, so the library keeps and replays the launches."""

import itertools
import sys
from typing import Any

from drypod import _library

_numbers = itertools.count()


def begin_trace_capture(mesh_device: Any, *, cq_id: Any = None) -> Any:
    number = next(_numbers)
    _library.use_ttnn_trace("begin", number)
    return sys.modules["ttnn._ttnn.operations.trace"].MeshTraceId(number)


def end_trace_capture(mesh_device: Any, trace_id: Any, *, cq_id: Any = None) -> None:
    _library.use_ttnn_trace("end", int(trace_id))


def execute_trace(
    mesh_device: Any, trace_id: Any, *, cq_id: Any = None, blocking: bool = True
) -> None:
    _library.use_ttnn_trace("execute", int(trace_id))


def release_trace(mesh_device: Any, trace_id: Any) -> None:
    _library.use_ttnn_trace("release", int(trace_id))


def take_over() -> None:
    """Call it while ttnn is being imported, or afterwards."""
    for module in (sys.modules["ttnn._ttnn.operations.trace"], sys.modules["ttnn"]):
        for function in (begin_trace_capture, end_trace_capture, execute_trace, release_trace):
            setattr(module, function.__name__, function)
