"""Keeps XLA's executables and the verdicts on kernels between runs, in drypod's cache.

A key covers the whole input with its source lines, and every program that acts on it. What depends
on more than that, such as a Python callback, is compiled each time.
"""

import contextlib
import functools
import hashlib
import io
import json
import os
import pathlib
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.extend.xla
import jaxlib

from drypod import _library
from drypod._jax.patching import wrap

# XLA calls Python to partition such an op.
_CUSTOM_PARTITIONING = b"CustomSPMDPartitioning"
_CPU_FIELDS = ("vendor_id", "model", "flags", "CPU ", "Features")

_has_users_passes = False


def hook() -> None:
    """Raises ValueError if the cache's settings are wrong."""
    _library.has_cache()

    @wrap(jax.extend.xla, "register_hlo_module_transformation")
    def _(original: Any, rule: Any, *args: Any, **kwargs: Any) -> Any:
        global _has_users_passes
        _has_users_passes |= not getattr(rule, "__module__", "").startswith("drypod.")
        return original(rule, *args, **kwargs)


def verify(compilation: str) -> dict[str, Any]:
    """As `_library.verify`."""
    key = _key_of(b"verdict", compilation.encode())
    if (kept := _library.find_in_cache(key)) is not None:
        return dict(json.loads(kept))
    verdict = _library.verify(compilation)
    _library.store_in_cache(key, json.dumps(verdict).encode())
    return verdict


def compile_and_load(original: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Stands for JAX's `compile_or_get_cached`, which is `original`."""
    client, options = arguments["backend"], arguments["compile_options"]
    devices = arguments["executable_devices"]
    if arguments["host_callbacks"] or _is_off(options):
        return original(**arguments)
    module = io.BytesIO()
    arguments["computation"].operation.write_bytecode(module)
    if _CUSTOM_PARTITIONING in module.getvalue():
        return original(**arguments)
    setting = [os.environ.get("XLA_FLAGS"), client.device_count(), [d.id for d in devices]]
    key = _key_of(module.getvalue(), options.SerializeAsString(), repr(setting).encode())
    # XLA cannot write out, or read back, every kind of op.
    if (kept := _library.find_in_cache(key)) is not None:
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            return client.deserialize_executable(kept, devices, options)
    executable = original(**arguments)
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        _library.store_in_cache(key, executable.serialize())
    return executable


def _is_off(options: Any) -> bool:
    """A user who has set up JAX's own cache gets that, and one who asks for dumps gets those."""
    flags = [os.environ.get("XLA_FLAGS", ""), *(name for name, _ in options.env_option_overrides)]
    settings = jax.config.values
    return bool(
        _has_users_passes
        or not _library.has_cache()
        or not settings["jax_enable_compilation_cache"]
        or settings["jax_compilation_cache_dir"]
        or settings["jax_dump_ir_to"]
        or any("xla_dump" in flag for flag in flags)
    )


def _key_of(*parts: bytes) -> str:
    return _digest([_installation(), *parts]).hex()


def _digest(parts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


@functools.cache
def _installation() -> bytes:
    """Changes with drypod, jaxlib and the kind of CPU. Libraries are too large to read."""
    libraries = [
        _library.NATIVE / "libdrypod.so",
        *sorted(pathlib.Path(*jaxlib.__path__).glob("*.so")),
    ]
    stamps = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, libraries)]
    first_cpu = pathlib.Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    cpu = [line for line in first_cpu.splitlines() if line.startswith(_CPU_FIELDS)]
    sources = sorted(pathlib.Path(__file__).parents[1].rglob("*.py"))
    facts = repr([jax.__version__, jaxlib.__version__, stamps, cpu]).encode()
    return _digest([facts, *(source.read_bytes() for source in sources)])
