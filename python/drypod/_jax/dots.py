"""Gives products outside kernels to the routine that kernels use. On a TPU one unit does both, and
tests compare them almost bit for bit. launcher/frontends/xla/dot.h has the call's form."""

import math
import re
from collections.abc import Sequence
from typing import Any

from jax._src.interpreters import pxla
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from drypod._jax import modules
from drypod._jax.patching import wrap
from drypod._xla import hlo

TARGET = "drypod_dot"
# For smaller matrices, XLA's own loops are quicker than a call.
_LEAST_PRODUCTS = 4096


def hook() -> None:
    # XLA counts no work for a custom call.
    @wrap(pxla.MeshExecutable, "cost_analysis")
    def _(original: Any, executable: Any) -> Any:
        costs = original(executable)
        text = executable.xla_executable.hlo_modules()[0].to_string()
        if TARGET in text:
            costs["flops"] = max(costs.get("flops", 0), 0) + _flops_of(hlo.Module(text))
        return costs


def unpartitioned(calls: modules.CallGraph, devices: int) -> set[Any]:
    """The products that XLA has no need to partition. It could not do that to a custom call."""
    if devices == 1:
        return set(calls.ops["stablehlo.dot_general"])
    meshes = " ".join(str(mesh.attributes["mesh"]) for mesh in calls.ops["sdy.mesh"])
    sizes = re.findall(r'("[^"]*")=(\d+)', meshes)
    wholly_manual = [
        op
        for op in calls.ops["sdy.manual_computation"]
        if all(size == "1" or axis in str(op.attributes["manual_axes"]) for axis, size in sizes)
    ]
    return set(calls.reached_from(wholly_manual, "stablehlo.dot_general"))


def replace(op: Any) -> Any:
    """Returns a value for a `dot_general` at default precision, or None if it stays XLA's."""
    lhs, rhs = op.operands[0], op.operands[1]
    types = {str(value.type.element_type) for value in (lhs, rhs)}
    result = op.results[0].type
    if types <= {"f32", "bf16"} and str(result.element_type) in ("f32", "bf16"):
        sums = ir.F32Type.get()
    elif types == {"i8"} and str(result.element_type) == "i32":
        sums = result.element_type
    else:
        return None
    given = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    batches = _size(lhs, given.lhs_batching_dimensions)
    k = _size(lhs, given.lhs_contracting_dimensions)
    if len(op.operands) > 2 or math.prod(result.shape) * k < max(batches, 1) * _LEAST_PRODUCTS:
        return None
    m, n = (math.prod(value.type.shape) // (batches * k) for value in (lhs, rhs))
    # In the order of memory, so that a group of a `ragged_dot` is summed as it is by itself.
    pairs = sorted(
        zip(given.lhs_contracting_dimensions, given.rhs_contracting_dimensions, strict=True)
    )
    left, left_last = _stack(lhs, given.lhs_batching_dimensions, [d for d, _ in pairs])
    right, right_last = _stack(rhs, given.rhs_batching_dimensions, [d for _, d in pairs])
    settings = {"lhs_contracts_last": left_last, "rhs_contracts_last": right_last}
    call = ir.Operation.create(
        "stablehlo.custom_call",
        [ir.RankedTensorType.get([batches, m, n], sums)],
        [left, right],
        {
            "call_target_name": ir.StringAttr.get(TARGET),
            "api_version": modules.integer(modules.TYPED_FFI, bits=32),
            "backend_config": ir.DictAttr.get(
                {name: ir.BoolAttr.get(v) for name, v in settings.items()}
            ),
        },
    )
    shaped = stablehlo.reshape(ir.RankedTensorType.get(result.shape, sums), call.results[0])
    return stablehlo.convert(result, shaped)


def _stack(value: Any, batch: Sequence[int], contracted: Sequence[int]) -> tuple[Any, bool]:
    """As a stack of matrices. The last dimension stays last where it can, which needs no copy."""
    rank = value.type.rank
    free = [d for d in range(rank) if d not in (*batch, *contracted)]
    contracts_last = rank - 1 in contracted
    groups = [batch, free, contracted] if contracts_last else [batch, contracted, free]
    permuted = stablehlo.transpose(value, [d for group in groups for d in group])
    shape = [_size(value, group) for group in groups]
    return stablehlo.reshape(
        ir.RankedTensorType.get(shape, value.type.element_type), permuted
    ), contracts_last


def _size(value: Any, dimensions: Sequence[int]) -> int:
    return int(math.prod(value.type.shape[d] for d in dimensions))


def _flops_of(module: hlo.Module) -> int:
    return sum(
        2 * body[op.operands[0]].arrays[0].size * op.arrays[0].shape[2]
        for body in module.computations.values()
        for op in body.values()
        if op.attribute("custom_call_target") == f'"{TARGET}"'
    )
