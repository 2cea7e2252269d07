"""Rounds the operands of products and convolutions as a TPU's matrix unit does.

The unit multiplies bfloat16 values exactly, and adds in float32. At default precision it makes one
pass, over the operands rounded to bfloat16. HIGH splits each operand into two bfloat16 terms, and
HIGHEST into three, which keep all of a float32. So rounding the operands and then multiplying in
float32 gives the unit's result, but for the order of the sums and, at HIGH, the product of the two
small terms, which the unit leaves out.
"""

import math
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from drypod._jax import dots, modules

_PRODUCTS = ("stablehlo.dot_general", "stablehlo.convolution", "stablehlo.dynamic_conv")
_TERMS = {"DEFAULT": 1, "HIGH": 2, "HIGHEST": 3}
# By the number of passes that a dot algorithm names.
_TERMS_OF_PASSES = {1: 1, 3: 2}


def round_products(module: Any, devices: int) -> None:
    calls = modules.CallGraph(module)
    candidates = (op for kind in ("func.call", *_PRODUCTS) for op in calls.ops[kind])
    on_host = set(calls.reached_from(list(filter(_runs_on_host, candidates)), *_PRODUCTS))
    whole = dots.unpartitioned(calls, devices)
    for op in (op for kind in _PRODUCTS for op in calls.ops[kind]):
        terms = [3, 3] if op in on_host or _skips_matrix_unit(op) else _terms_of(op)
        with ir.InsertionPoint(op), op.location:
            if op in whole and terms == [1, 1] and (value := dots.replace(op)) is not None:
                modules.replace(op, [value])
                continue
            for side, count in enumerate(terms):
                op.operands[side] = _round(op.operands[side], count)
            _unify_types(op)
        if "algorithm" in op.attributes:
            del op.attributes["algorithm"]


def _runs_on_host(op: Any) -> bool:
    hints = op.attributes.get("mhlo.frontend_attributes", {})
    return "_xla_compute_type" in hints and bool(hints["_xla_compute_type"].value == "host")


def _skips_matrix_unit(op: Any) -> bool:
    """XLA gives the vector unit a product that adds nothing, and one of a vector by a vector."""
    if op.name != "stablehlo.dot_general":
        return False
    dimensions = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    lhs, rhs = (operand.type.shape for operand in op.operands)
    summed = math.prod(lhs[d] for d in dimensions.lhs_contracting_dimensions)
    batches = math.prod(lhs[d] for d in dimensions.lhs_batching_dimensions)
    return bool(summed == 1 or math.prod(lhs) == math.prod(rhs) == batches * summed)


def _terms_of(op: Any) -> list[int]:
    """How many bfloat16 terms stand for each operand."""
    if "algorithm" in op.attributes:
        algorithm = stablehlo.DotAlgorithm(op.attributes["algorithm"])
        passes = algorithm.num_primitive_operations
        is_bfloat16 = str(algorithm.lhs_precision_type) == "bf16"
        return [_TERMS_OF_PASSES.get(passes, 3) if is_bfloat16 else 3] * 2
    given = op.attributes.get("precision_config", ())
    return [_TERMS[stablehlo.PrecisionAttr(precision).value] for precision in given] or [1, 1]


def _round(value: Any, terms: int) -> Any:
    element = str(value.type.element_type)
    if terms == 3 or element not in ("f16", "f32", "complex<f32>"):
        return value
    if element == "complex<f32>":
        parts = stablehlo.real(value), stablehlo.imag(value)
        return stablehlo.complex(*(_round(part, terms) for part in parts))
    # Two terms hold 16 bits, and the second's sign is worth one more.
    bits = 7 if terms == 1 else 16
    return stablehlo.reduce_precision(_convert(value, ir.F32Type.get()), 8, bits)


def _unify_types(op: Any) -> None:
    """A TPU multiplies operands of different types. XLA:CPU does not."""
    types = [op.operands[side].type.element_type for side in (0, 1)]
    result = op.results[0].type.element_type
    names = {str(element) for element in (*types, result)}
    if types[0] == types[1] and (types[0] == result or not names & {"f16"}):
        return
    is_wide = isinstance(result, ir.IntegerType | ir.ComplexType | ir.F64Type)
    common = result if is_wide else ir.F32Type.get()
    for side in (0, 1):
        op.operands[side] = _convert(op.operands[side], common)
    if common != result:
        narrow = op.results[0].type
        op.results[0].set_type(ir.RankedTensorType.get(narrow.shape, common))
        with ir.InsertionPoint.after(op):
            converted = stablehlo.convert(narrow, op.results[0])
        op.results[0].replace_all_uses_except(converted, converted.owner.operation)


def _convert(value: Any, element: Any) -> Any:
    if value.type.element_type == element:
        return value
    return stablehlo.convert(ir.RankedTensorType.get(value.type.shape, element), value)
