"""Runs a script without data. A program that has kernels or large arrays is skipped.

Small programs still run, and so does the part of a skipped one that gives its small results, since
their values may steer the script. A large array is pages that nothing has touched, so it reads as
zeros and takes none of the machine's memory.
"""

import math
import mmap
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.interpreters import pxla
from jax._src.lib import xla_client
from jax._src.sharding_impls import physical_sharding
from jaxlib.mlir import ir

from drypod._jax import backend, evaluation, modules, programs, steering
from drypod._jax.patching import wrap

_MAP_NORESERVE = 0x4000  # Python names it from 3.13.
_has_skipped = False


def has_skipped() -> bool:
    return _has_skipped


def skips(module: Any, devices: Sequence[Any]) -> bool:
    """Whether this StableHLO module is one to skip."""
    if not backend.is_dry_run:
        return False
    if len(devices) > 1 and devices[0].client.device_count() > backend.MOST_RUN_DEVICES:
        return True
    for kind, ops in modules.ops_by_kind(module.operation).items():
        types = {value.type for op in ops for value in (*op.operands, *op.results)}
        shapes = (type_.shape for type_ in types if isinstance(type_, ir.ShapedType))
        if (
            kind == "tpu_custom_call"
            or max(map(math.prod, shapes), default=0) > steering.MOST_ELEMENTS
        ):
            return True
    return False


def hook() -> None:
    backend.is_dry_run = True
    # Launches on the fast path would not be seen.
    setattr(pxla, "MeshExecutableFastpathData", lambda *_: None)  # noqa: B010

    @wrap(pxla.ExecuteReplicated, "__call__")
    def _(original: Any, launch: Any, *arguments: Any) -> Any:
        program = programs.find(launch.xla_executable)
        if program is None or program.has_data:
            return original(launch, *arguments)
        return _skip(launch, program, arguments)

    # Moving a large array would touch its pages.
    @wrap(pxla, "shard_args")
    def _(
        original: Any,
        shardings: Any,
        layouts: Any,
        copies: Any,
        args: Any,
        *rest: Any,
        **options: Any,
    ) -> Any:
        moved = [
            _make_up(jax.typeof(array), sharding) if _must_move(array, sharding) else array
            for array, sharding in zip(args, shardings, strict=True)
        ]
        kinds = [
            xla_client.ArrayCopySemantics.REUSE_INPUT if steering.is_large(array) else copy
            for array, copy in zip(moved, copies, strict=True)
        ]
        return original(shardings, layouts, kinds, moved, *rest, **options)

    @wrap(pxla, "batched_device_put")
    def _(
        original: Any,
        aval: Any,
        sharding: Any,
        shards: Any,
        devices: Any,
        *rest: Any,
        **options: Any,
    ) -> Any:
        if steering.is_large(aval) and _is_on_pod(sharding):
            return _make_up(aval, sharding)
        return original(aval, sharding, shards, devices, *rest, **options)


def _is_on_pod(sharding: Any) -> bool:
    return backend.job_of(sharding._device_assignment[0].client) is not None


def _must_move(array: Any, sharding: Any) -> bool:
    if not steering.is_large(array) or not _is_on_pod(sharding):
        return False
    return not isinstance(array, jax.Array) or not array.sharding.is_equivalent_to(
        sharding, array.ndim
    )


def _skip(launch: Any, program: programs.Program, given: Sequence[Any]) -> list[Any]:
    global _has_skipped
    _has_skipped = True
    kept = [argument for i, argument in enumerate(given) if i in launch.kept_var_idx]
    # The tokens of ordered effects come first, among the parameters and the results.
    tokens = len(launch.ordered_effects)
    arrays = [None] * tokens + launch.in_handler(
        [*kept, *(launch.mut.in_mut if launch.mut else ())]
    )
    arguments = [None if a is None else steering.values_of(a) for a in arrays]
    job = backend.job_of(launch.backend)
    if job and job.session.is_profiling():
        program.plan(arguments).launch()

    handler = launch.out_handler
    are_all_large = all(map(steering.is_large, handler.out_avals))
    small = {} if are_all_large else program.small_results(arguments)
    spare = [arrays[i] for i in program.partitioned.module.donated if arguments[i] is None]
    results = []
    for number, (aval, sharding) in enumerate(
        zip(handler.out_avals, handler.out_shardings, strict=True), tokens
    ):
        alike = (i for i, array in enumerate(spare) if _can_be(array, aval, sharding))
        position = next(alike, None)
        results.append(
            _make_up(aval, sharding, small.get(number)) if position is None else spare.pop(position)
        )
    # The results that only update a `Ref` are not the caller's.
    updates = launch.mut.out_mut if launch.mut else [None] * len(results)
    return [array for array, ref in zip(results, updates, strict=True) if ref is None]


def _can_be(array: Any, aval: Any, sharding: Any) -> bool:
    return bool(array.aval == aval and array.sharding == sharding and array.committed)


def _make_up(aval: Any, sharding: Any, value: Any = None) -> Any:
    """A small matrix is noise, so that what the script chooses by it is balanced."""
    if aval is core.abstract_token:
        return jax.lax.create_token()
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, aval.dtype)
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        words = _make_up(core.physical_aval(aval), physical_sharding(aval, sharding), value)
        return jax.random.wrap_key_data(words, impl=aval.dtype._impl)
    devices = sharding._addressable_device_assignment
    if value is not None and not sharding.is_fully_replicated:
        places = sharding.addressable_devices_indices_map(aval.shape)
        shards = [value[places[device]] for device in devices]
    else:
        shard = _untouched(sharding.shard_shape(aval.shape), aval.dtype)
        is_float = jax.dtypes.issubdtype(aval.dtype, np.floating)
        if value is not None:
            shard[...] = value
        elif is_float and aval.ndim > 1 and not steering.is_large(aval):
            shard[...] = evaluation.noise(shard.shape, shard.dtype)
        shards = [shard] * len(devices)
    return xla_client.batched_device_put(
        aval, sharding, shards, list(devices), committed=True, enable_x64=True
    )


def _untouched(shape: tuple[int, ...], dtype: Any) -> Any:
    size = math.prod(shape)
    pages = mmap.mmap(-1, size * dtype.itemsize + 1, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.frombuffer(pages, dtype, size).reshape(shape)
