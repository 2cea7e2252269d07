"""Expands the ops that only a TPU's compiler knows into ones that XLA:CPU has."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import chlo, stablehlo

from drypod._jax import modules

# devices/memory/poison.h has the same, as one little-endian number.
_POISON_WORDS = (0xFFFF7FFF, 0x7FFFFFFF)


def expand(module: Any, keeping: Collection[str] = ()) -> None:
    ops = modules.ops_by_kind(module.operation)
    if ops["Pin"] or ops["CreateBuffer"]:
        _make_buffers_tensors([op for same in ops.values() for op in same])
    for op in ops["ApproxTopK"]:
        # So that XLA sorts, and gives the exact answer.
        settings = {entry.name: entry.attr for entry in op.attributes["mhlo.backend_config"]}
        settings["is_fallback"] = ir.BoolAttr.get(True)
        op.attributes["mhlo.backend_config"] = ir.DictAttr.get(settings)
    for kind, rule in _RULES.items():
        for op in () if kind in keeping else ops[kind]:
            with ir.InsertionPoint(op), op.location:
                values = rule(module, op)
            modules.replace(op, values)


def _make_buffers_tensors(ops: Sequence[Any]) -> None:
    """A pinned buffer is an array that XLA may not move, which changes no result."""

    def convert(type_: Any) -> Any:
        is_buffer = isinstance(type_, ir.MemRefType)
        return ir.RankedTensorType.get(type_.shape, type_.element_type) if is_buffer else type_

    for op in ops:
        arguments = (a for region in op.regions for block in region for a in block.arguments)
        for value in (*op.results, *arguments):
            value.set_type(convert(value.type))
        if op.name == "func.func":
            old = op.attributes["function_type"].value
            new = ir.FunctionType.get([*map(convert, old.inputs)], [*map(convert, old.results)])
            op.attributes["function_type"] = ir.TypeAttr.get(new)


def _pass_through(_: Any, op: Any) -> Sequence[Any]:
    return list(op.operands)


def _run_at_once(_: Any, start: Any) -> Sequence[Any]:
    """Gives an asynchronous collective's result in place of its future."""
    [block] = start.regions[0].blocks
    for argument, operand in zip(block.arguments, start.operands, strict=True):
        argument.replace_all_uses_with(operand)
    *ops, end = modules.ops_of(start.regions[0])
    for op in ops:
        op.move_before(start)
    return list(end.operands)


def _allocate_buffer(module: Any, op: Any) -> Sequence[Any]:
    """`lax.empty`. A kernel recognises the pattern, wherever XLA has moved it to."""
    result = op.results[0]
    return list(
        modules.call(module, _poison, [], tuple(result.type.shape), modules.dtype_of(result))
    )


def _poison(shape: tuple[int, ...], dtype: Any) -> jax.Array:
    if dtype.kind in "bc" or jax.dtypes.itemsize_bits(dtype) not in (8, 16, 32) or not shape:
        return jnp.zeros(shape, dtype)
    offset = lax.broadcasted_iota(np.uint32, shape, len(shape) - 1) * dtype.itemsize
    word = jnp.where(offset % 8 < 4, *map(np.uint32, _POISON_WORDS))
    bits = (word >> (offset % 4 * 8)).astype(f"uint{8 * dtype.itemsize}")
    return lax.bitcast_convert_type(bits, dtype)


def _lu_decomposition(module: Any, op: Any) -> Sequence[Any]:
    return list(modules.call(module, lax.linalg.lu, op.operands))


def _ragged_dot(module: Any, op: Any) -> Sequence[Any]:
    given = chlo.RaggedDotDimensionNumbers(op.attributes["ragged_dot_dimension_numbers"])
    dimensions = lax.RaggedDotDimensionNumbers(
        (
            (given.lhs_contracting_dimensions, given.rhs_contracting_dimensions),
            (given.lhs_batching_dimensions, given.rhs_batching_dimensions),
        ),
        given.lhs_ragged_dimensions,
        given.rhs_group_dimensions,
    )
    precisions = op.attributes.get("precision_config", ())
    precision = tuple(lax.Precision[chlo.PrecisionAttr(p).value] for p in precisions) or None
    result = modules.dtype_of(op.results[0])
    return list(modules.call(module, _masked_dot, op.operands, dimensions, precision, result))


def _masked_dot(dimensions: Any, precision: Any, result: Any, *operands: Any) -> jax.Array:
    lhs, rhs, group_sizes = operands
    return lax.ragged_dot_general(lhs, rhs, group_sizes, dimensions, precision, result)


def _ragged_all_to_all(module: Any, op: Any) -> Sequence[Any]:
    """Each chip gathers all operands, and is told by each sender which rows are meant for it."""
    operand, output, input_offsets, send_sizes, output_offsets, _ = op.operands
    settings = op.attributes["backend_config"]
    groups = settings["replica_groups"]
    members = groups.type.shape[1]
    channel = stablehlo.ChannelHandle.get(1, 1) if "channel_id" in settings else None
    rows, *row = operand.type.shape
    gathered = stablehlo.AllGatherOp(
        [ir.RankedTensorType.get([members * rows, *row], operand.type.element_type)],
        [operand],
        0,
        groups,
        channel_handle=channel,
        use_global_device_ids=channel is not None,
    ).results[0]
    slices = [
        stablehlo.AllToAllOp([value], 0, 0, members, groups, channel_handle=channel).results[0]
        for value in (input_offsets, send_sizes, output_offsets)
    ]
    return list(modules.call(module, _place_slices, [gathered, output, *slices], members))


def _place_slices(members: int, gathered: Any, output: Any, *slices: Any) -> jax.Array:
    if math.prod(gathered.shape) == 0:
        return jnp.asarray(output)
    sources, sizes, targets = (values.astype(np.int64) for values in slices)
    senders = jnp.arange(len(sizes)) // (len(sizes) // members)
    shifts = senders * (len(gathered) // members) + sources - targets
    rows = jnp.arange(len(output))
    covers = (targets <= rows[:, None]) & (rows[:, None] < targets + sizes)
    arrived = gathered.at[rows + shifts[covers.argmax(axis=1)]].get(mode="clip")
    is_written = jnp.expand_dims(covers.any(axis=1), range(1, output.ndim))
    return jnp.where(is_written, arrived, output)


def _start_update(_: Any, op: Any) -> Sequence[Any]:
    operand, update, *start = op.operands
    return [stablehlo.dynamic_update_slice(operand, update, start)]


_RULES: dict[str, Callable[[Any, Any], Sequence[Any]]] = {
    "AllocateBuffer": _allocate_buffer,
    "CreateBuffer": _allocate_buffer,
    "Pin": _pass_through,
    "Unpin": _pass_through,
    "stablehlo.async_start": _run_at_once,
    "stablehlo.async_done": _pass_through,
    "LuDecomposition": _lu_decomposition,
    "chlo.ragged_dot": _ragged_dot,
    "ragged_all_to_all": _ragged_all_to_all,
    "xla.async_dynamic_update_slice_start": _start_update,
    "xla.async_dynamic_update_slice_done": _pass_through,
}
