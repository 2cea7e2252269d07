"""Gives today's Pallas the names that kernels of 2024 and 2025 use."""

import contextlib
import sys
import types
from collections.abc import Callable
from typing import Any

import jax
from jax._src import dtypes
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _adapt(module: object, name: str, change: Callable[..., Any]) -> None:
    """`change` takes the arguments of an old call, and returns those of a new one."""
    function = getattr(module, name)

    def adapted(*args: Any, **options: Any) -> Any:
        args, options = change(args, options)
        return function(*args, **options)

    setattr(module, name, adapted)


def _block_spec(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return (args[::-1] if args and callable(args[0]) else args), options


def _pallas_call(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if isinstance(old := options.get("compiler_params"), dict):
        options["compiler_params"] = pltpu.CompilerParams(**old["mosaic"])
    return args, options


def _shard_map(f: Any, *, check_rep: bool = True, **options: Any) -> Any:
    return jax.shard_map(f, check_vma=check_rep, **options)


def _store(ref: Any, idx: Any, val: Any, mask: Any = None) -> None:
    pltpu.store(ref.at[idx], val, mask=mask)


def install(is_before_2025: bool) -> None:
    spaces = types.SimpleNamespace(ANY=pl.ANY, VMEM=pltpu.VMEM, SMEM=pltpu.SMEM)
    vars(pltpu).update(
        ANY=pl.ANY,
        DeviceIdType=pl.DeviceIdType,
        TPUCompilerParams=pltpu.CompilerParams,
        TPUMemorySpace=spaces,
        repeat=lambda x, n, axis: jax.numpy.concatenate([x] * n, axis),
        semaphore_signal=pl.semaphore_signal,
        semaphore_wait=pl.semaphore_wait,
        trace=lambda _: contextlib.nullcontext(),
    )
    vars(pl).update(store=_store)
    vars(dtypes).update(bit_width=dtypes.itemsize_bits)
    module = types.ModuleType("jax.experimental.shard_map")
    vars(module).update(shard_map=_shard_map)
    sys.modules[module.__name__] = vars(jax.experimental)["shard_map"] = module
    if is_before_2025:
        _adapt(pl, "BlockSpec", _block_spec)
        _adapt(pl, "pallas_call", _pallas_call)
