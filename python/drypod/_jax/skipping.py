"""Runs a script without data. A program that has kernels or large arrays is skipped.

Small programs still run, and so does the part of a skipped one that gives its small results, since
their values may steer the script. A large array is pages that nothing has touched, so it reads as
zeros and takes none of the machine's memory.
"""

import math
import mmap
import weakref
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
# Whether a launch commits its results to their devices.
_commits: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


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

    @wrap(pxla.UnloadedMeshExecutable, "build_unsafe_call")
    def _(original: Any, unloaded: Any) -> Any:
        launch = original(unloaded)
        _commits[launch] = unloaded.committed
        return launch

    @wrap(pxla.ExecuteReplicated, "__call__")
    def _(original: Any, launch: Any, *arguments: Any) -> Any:
        program = _skipped_program(launch.xla_executable)
        return _skip(launch, program, arguments) if program else original(launch, *arguments)

    @wrap(pxla.MeshExecutable, "cost_analysis")
    def _(original: Any, executable: Any) -> Any:
        program = _skipped_program(executable.xla_executable)
        return program.costs() if program else original(executable)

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
        committed: bool = True,
        **options: Any,
    ) -> Any:
        if steering.is_large(aval) and _is_on_pod(sharding):
            return _make_up(aval, sharding, is_committed=committed)
        return original(aval, sharding, shards, devices, committed, **options)


def _skipped_program(executable: Any) -> programs.Program | None:
    program = programs.find(executable)
    return None if program is None or program.has_data else program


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
    kept += launch.mut.in_mut if launch.mut else ()
    # The tokens of ordered effects come first, among the parameters and the results.
    tokens = len(launch.ordered_effects)
    arguments = [*[None] * tokens, *map(steering.values_of, launch.in_handler(kept))]
    job = backend.job_of(launch.backend)
    if job and job.session.is_profiling():
        program.plan(arguments).launch()

    avals, shardings = launch.out_handler.out_avals, launch.out_handler.out_shardings
    small = {} if all(map(steering.is_large, avals)) else program.small_results(arguments)
    updated = launch.mut.out_mut if launch.mut else [None] * len(avals)
    results = []
    for number, (aval, sharding, ref) in enumerate(zip(avals, shardings, updated, strict=True)):
        array = _make_up(aval, sharding, small.get(tokens + number), _commits[launch])
        if ref is None:
            results.append(array)
        elif aval.dtype != jax.dtypes.float0:
            kept[ref]._refs._buf._replace_with(array)
    return results


def _make_up(aval: Any, sharding: Any, value: Any = None, is_committed: bool = True) -> Any:
    """A small matrix is noise, so that what the script chooses by it is balanced."""
    if aval is core.abstract_token:
        return jax.lax.create_token()
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, aval.dtype)
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        words = _make_up(
            core.physical_aval(aval), physical_sharding(aval, sharding), value, is_committed
        )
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
        aval, sharding, shards, list(devices), committed=is_committed, enable_x64=True
    )


def _untouched(shape: tuple[int, ...], dtype: Any) -> Any:
    size = math.prod(shape)
    pages = mmap.mmap(-1, size * dtype.itemsize + 1, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.frombuffer(pages, dtype, size).reshape(shape)
