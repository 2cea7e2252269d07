"""Tells the library which op ttnn is running, and raises its faults where it was called."""

import functools
import importlib.abc
import importlib.machinery
import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType, ModuleType
from typing import Any

from drypod import _library
from drypod._ttnn import traces

_MOST_FRAMES = 16
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Running(threading.local):
    """The ops that have not returned, as arguments for the library. Some are made of others."""

    def __init__(self) -> None:
        self.operations: list[tuple[str, str]] = []


_running = _Running()


@functools.cache
def watch() -> None:
    """ttnn is imported only when the script does that, since it may set variables first."""
    if (decorators := sys.modules.get("ttnn.decorators")) is not None:
        _wrap_operations(decorators)
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "ttnn.decorators":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _wrap_operations(module)


def _wrap_operations(decorators: ModuleType) -> None:
    hidden = (_OURS, os.path.dirname(decorators.__file__ or "") + os.sep, "<frozen ")
    for kind in (decorators.FastOperation, decorators.Operation):
        kind.__call__ = _announced(kind.__call__, hidden)
    traces.take_over()


def _announced(call: Callable[..., Any], hidden: tuple[str, ...]) -> Callable[..., Any]:
    @functools.wraps(call)
    def announce(operation: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        running = _running.operations
        running.append((operation.python_fully_qualified_name, _callers(sys._getframe(1), hidden)))
        _library.begin_ttnn_operation(*running[-1])
        try:
            return call(operation, *args, **kwargs)
        finally:
            running.pop()
            _library.begin_ttnn_operation(*(running[-1] if running else ("ttnn", "{}")))
            _library.finish_ttnn_operation()

    return announce


def _callers(frame: FrameType | None, hidden: tuple[str, ...]) -> str:
    """The script's frames, as the JSON of a drypod.proto.Site."""
    frames: list[dict[str, object]] = []
    while frame is not None and len(frames) < _MOST_FRAMES:
        code = frame.f_code
        if code.co_name in ("_run_code", "pytest_pyfunc_call"):
            break
        if not code.co_filename.startswith(hidden):
            file = code.co_filename.encode(errors="replace").decode()
            frames.append({"file": file, "line": frame.f_lineno, "function": code.co_name})
        frame = frame.f_back
    return json.dumps({"stack": frames})
