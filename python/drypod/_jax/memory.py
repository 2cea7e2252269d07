"""Answers for a chip's HBM, and refuses what cannot fit. A refusal rests only on lower bounds."""

import collections
import contextlib
import functools
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
from jax._src import core
from jax._src.interpreters import pxla

from drypod._jax import backend, programs, topology
from drypod._jax.patching import wrap
from drypod._xla import footprint
from drypod._xla.footprint import Buffer

# Counting what is in use takes time, so it is done only before this share of HBM is asked for.
_LARGE = 1 / 256
# No array grows by more when it is padded.
_MOST_PADDING = 1024
_LISTED_BUFFERS = 5
_peaks: dict[Any, int] = collections.defaultdict(int)


def hook() -> None:
    @wrap(jax.Device, "memory_stats")
    def _(original: Any, device: Any) -> Any:
        pod = _pod_of(device.client)
        return _statistics(device, pod["hbm_bytes"]) if pod else original(device)

    @wrap(pxla.MeshExecutable, "memory_analysis")
    def _(original: Any, executable: Any) -> Any:
        unloaded, analysis = executable._unloaded_executable, original(executable)
        is_ours = unloaded is not None and _pod_of(unloaded.backend)
        return _analyse(unloaded, analysis) if is_ours else analysis

    # The first place that knows both the partitioned module and which arrays are on the host.
    @wrap(pxla.UnloadedMeshExecutable, "load")
    def _(original: Any, unloaded: Any) -> Any:
        if pod := _pod_of(unloaded.backend):
            _require_program_fits(unloaded, pod["hbm_bytes"])
        return original(unloaded)

    @wrap(pxla, "batched_device_put")
    def _(
        original: Any,
        aval: Any,
        sharding: Any,
        shards: Any,
        devices: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if len(shards) > 0 and not isinstance(shards[0], jax.Array):
            require_room(devices, shards_of([aval], [sharding]))
        return original(aval, sharding, shards, devices, *args, **kwargs)


def shards_of(avals: Iterable[Any], shardings: Iterable[Any]) -> list[Buffer]:
    """What one chip holds of these arrays."""
    shards = (_shard_of(aval, sharding) for aval, sharding in zip(avals, shardings, strict=True))
    return [shard for shard in shards if shard]


@functools.lru_cache(maxsize=1024)
def _shard_of(aval: Any, sharding: Any) -> Buffer | None:
    if not isinstance(aval, core.ShapedArray) or not _is_plain(aval.dtype) or _is_on_host(sharding):
        return None
    shape = tuple(sharding.shard_shape(aval.shape))
    size = footprint.padded_bytes(shape, jax.dtypes.itemsize_bits(aval.dtype))
    return Buffer(f"{aval.dtype.name}{list(shape)}", size)


def reused_results(executable: Any) -> set[int]:
    """The results that take the place of a donated argument."""
    return footprint.Program(executable.hlo_modules()[0].to_string(), (), ()).reused


def is_large(client: Any, buffers: Sequence[Buffer]) -> bool:
    pod = _pod_of(client)
    return pod is not None and footprint.total(buffers) > _LARGE * pod["hbm_bytes"]


def require_room(devices: Sequence[Any], wanted: Sequence[Buffer]) -> None:
    """Raises unless each device can hold `wanted` beside its arrays."""
    client = next(iter(devices)).client
    pod = _pod_of(client)
    if pod is None or not is_large(client, wanted):
        return
    more = footprint.total(wanted)
    for device, held in _arrays_on(client, devices).items():
        used = footprint.total(held)
        if used + more > pod["hbm_bytes"]:
            _refuse(
                f"Out of HBM on {device}: {_describe(more)} more are needed, and {_describe(used)} "
                f"of {_describe(pod['hbm_bytes'])} are in use.",
                [*(Buffer(f"{b.description}, which is asked for", b.size) for b in wanted), *held],
            )
        _peaks[device] = max(_peaks[device], used + more)


def _pod_of(client: Any) -> Mapping[str, Any] | None:
    if isinstance(client, topology.AbsentClient):
        return client.pod
    job = backend.job_of(client)
    return job.session.pod if job else None


def _is_plain(dtype: Any) -> bool:
    return not jax.dtypes.issubdtype(dtype, jax.dtypes.extended) and dtype != jax.dtypes.float0


def _is_on_host(sharding: Any) -> bool:
    return "host" in (sharding.memory_kind or "")


def _arrays_on(client: Any, devices: Iterable[Any]) -> dict[Any, list[Buffer]]:
    """A shard may be live as an array of its own too, so shards are told apart by address.

    That makes an object of each, which is too slow for the pods of a dry run.
    """
    own = (device for device in devices if device.process_index == client.process_index())
    found: dict[Any, dict[int, Buffer]] = {device: {} for device in own}
    for array in client.live_arrays():
        holders = array.sharding.device_set.intersection(found)
        buffer = _shard_of(array.aval, array.sharding) if holders else None
        if buffer is None:
            continue
        # One that failed, or that another thread has just deleted, has no memory.
        with contextlib.suppress(RuntimeError):
            for device in holders:
                found[device][id(array) if backend.is_dry_run else _address_on(device, array)] = (
                    buffer
                )
    return {device: list(buffers.values()) for device, buffers in found.items()}


def _address_on(device: Any, array: Any) -> int:
    return int(array._arrays[_positions_in(array.sharding)[device]].unsafe_buffer_pointer())


@functools.lru_cache(maxsize=1024)
def _positions_in(sharding: Any) -> dict[Any, int]:
    return {device: i for i, device in enumerate(sharding._addressable_device_assignment)}


def _statistics(device: Any, limit: int) -> dict[str, int]:
    held = _arrays_on(device.client, [device]).get(device)
    if held is None:
        raise jax.errors.JaxRuntimeError(
            "INVALID_ARGUMENT: MemoryStats is only supported for addressable PjRt devices."
        )
    used = footprint.total(held)
    _peaks[device] = max(_peaks[device], used)
    return {
        "num_allocs": len(held),
        "bytes_in_use": used,
        "peak_bytes_in_use": _peaks[device],
        "largest_alloc_size": max((buffer.size for buffer in held), default=0),
        "bytes_limit": limit,
        "bytes_reserved": 0,
        "peak_bytes_reserved": 0,
        "bytes_reservable_limit": limit,
        "largest_free_block_bytes": max(limit - used, 0),
    }


def _program_of(unloaded: Any) -> footprint.Program:
    return footprint.Program(
        unloaded.xla_executable.hlo_modules()[0].to_string(),
        [_is_on_host(sharding) for sharding in unloaded.input_shardings],
        [_is_on_host(sharding) for sharding in unloaded.output_shardings],
    )


class CompiledMemoryStats(types.SimpleNamespace):
    """jaxlib's class of this name cannot be changed or constructed."""


def _analyse(unloaded: Any, on_cpu: Any) -> CompiledMemoryStats:
    program = _program_of(unloaded)
    fields = {name: 0 for name in dir(on_cpu) if not name.startswith("_") and "proto" not in name}
    lists = {"argument": program.arguments, "output": program.results, "alias": program.donated}
    for name, buffers in lists.items():
        fields[f"{name}_size_in_bytes"] = footprint.total(buffers)
        fields[f"host_{name}_size_in_bytes"] = footprint.total(buffers, on_host=True)
    # An executable that was read from a file has lost its module.
    compiled = programs.find(unloaded.xla_executable)
    fields["temp_size_in_bytes"] = (
        compiled.temporary_bytes() if compiled else on_cpu.temp_size_in_bytes
    )
    fields["peak_memory_in_bytes"] = (
        sum(fields[f"{name}_size_in_bytes"] for name in ("argument", "output", "temp"))
        - fields["alias_size_in_bytes"]
    )
    return CompiledMemoryStats(**fields)


def _require_program_fits(unloaded: Any, limit: int) -> None:
    on_cpu = unloaded.xla_executable.get_compiled_memory_stats()
    unpadded = (
        on_cpu.argument_size_in_bytes + on_cpu.output_size_in_bytes + on_cpu.temp_size_in_bytes
    )
    if unpadded * _MOST_PADDING < limit:
        return
    buffers = _program_of(unloaded).unavoidable()
    if (needed := footprint.total(buffers)) > limit:
        _refuse(
            f"Ran out of memory in memory space hbm: {unloaded.name} needs at least "
            f"{_describe(needed)} on each chip, which has {_describe(limit)}.",
            buffers,
        )


def _refuse(cause: str, buffers: Iterable[Buffer]) -> None:
    largest = sorted(buffers, key=lambda buffer: -buffer.size)[:_LISTED_BUFFERS]
    lines = [f"{_describe(buffer.size):>12}  {buffer.description}" for buffer in largest]
    heading = f"RESOURCE_EXHAUSTED: {cause} The largest buffers, with padding, are:"
    raise jax.errors.JaxRuntimeError("\n".join([heading, *lines]))


def _describe(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
