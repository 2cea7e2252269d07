"""A pytest plugin that stands in for vLLM and PyTorch.

tpu-inference imports them at its top, but its kernels and nearly all of their tests use neither.
"""

import importlib.abc
import importlib.machinery
import logging
import sys
import types
from typing import Any

PACKAGES = ("torch", "torchax", "vllm")


class _Logger(logging.LoggerAdapter[logging.Logger]):
    def __getattr__(self, name: str) -> Any:
        return getattr(self.logger, name.removesuffix("_once"))


class _Unusable:
    """It can be named in an annotation or an import, and a test that uses it fails."""

    def __init__(self, *_: object, **__: object) -> None:
        raise NotImplementedError(f"{type(self).__name__} is only a stand-in")


class _Module(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "init_logger":
            return lambda logger: _Logger(logging.getLogger(logger))
        setattr(self, name, type(f"{self.__name__}.{name}", (_Unusable,), {}))
        return getattr(self, name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in PACKAGES:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


sys.meta_path.append(_Finder())
