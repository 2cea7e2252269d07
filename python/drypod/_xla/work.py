"""Counts the work of a fusion, as a Module.Fusion holds it, and the bytes that it moves."""

import collections
import math
import re
from collections.abc import Callable
from typing import Any

from drypod._xla import footprint, fusion, hlo
from drypod._xla.graph import Node, Value

_REGISTER_BYTES = 4096
_SUBLANES = 8
_TRANSCENDENTALS = (
    *("atan2", "cbrt", "cosine", "divide", "erf", "exponential", "exponential-minus-one", "log"),
    *("log-plus-one", "logistic", "power", "remainder", "rsqrt", "sine", "sqrt", "tan", "tanh"),
)
# They only change where a fusion reads or writes.
_ADDRESSING = (
    *("bitcast", "bitcast-convert", "broadcast", "concatenate", "constant", "dynamic-slice"),
    *("dynamic-update-slice", "pad", "reshape", "slice"),
)
# Estimates, in vector ops for each register.
_AROUND_TRANSCENDENTAL = 2
_COMPARE_AND_SWAP = 4
_RANDOM_BITS = 8
_LONGEST_WINDOW = 32  # XLA cuts a longer one into levels
_NARROW_TYPES = {"s8": "i8", "u8": "i8", "s4": "i4", "u4": "i4"}


def count(op: fusion.Op) -> dict[str, Any]:
    work: dict[str, float] = collections.defaultdict(float)
    products = []
    for node in op.nodes:
        if node.opcode in fusion.PRODUCTS:
            products.append(_product(node))
        elif node.results and node.opcode not in _ADDRESSING:
            for unit, amount in _vector_work(node, op).items():
                work[unit] += amount
    return {"products": products, **work}


def category(op: fusion.Op) -> str:
    """As XProf names them."""
    if op.has_product:
        return "convolution fusion"
    if op.root.opcode in ("gather", "reduce-window", "sort", *fusion.UPDATES):
        return op.root.opcode
    if op.root.op.opcode == "custom-call":
        return "custom-call"
    if all(node.opcode in ("copy", "transpose", *_ADDRESSING) for node in op.nodes):
        return "data formatting"
    return "loop fusion"


def memory_bytes(op: fusion.Op, is_in_hbm: Callable[[Value], bool]) -> float:
    own = set(op.nodes)
    root = op.root
    total = 0.0
    for value in filter(is_in_hbm, op.reads):
        share = sum(_share_read(user, value) for user in value.users if user in own)
        total += min(share, 1) * footprint.bytes_of(value.array)
    for value in filter(is_in_hbm, op.writes):
        is_update = value.node is root and root.opcode in fusion.UPDATES
        total += footprint.bytes_of(_update_of(root) if is_update else value.array)
    return total


def _share_read(user: Node, value: Value) -> float:
    if value is not user.operands[0] or user.opcode == "concatenate":
        return 1
    if user.opcode in ("gather", *fusion.SLICES):
        return user.results[0].array.size / max(value.array.size, 1)
    if user.opcode == "scatter":
        return _update_of(user).size / max(value.array.size, 1)
    return user.opcode != "dynamic-update-slice"


def _update_of(node: Node) -> hlo.Array:
    return node.operands[-1 if node.opcode == "scatter" else 1].array


def _registers(array: hlo.Array) -> float:
    """XLA computes in 32 bits."""
    return footprint.padded_bytes(array.shape, 32) / _REGISTER_BYTES if array.shape else 0


def _vector_work(node: Node, op: fusion.Op) -> dict[str, float]:
    result = node.results[0].array
    operand = node.operands[0].array if node.operands else result
    match node.opcode:
        case "reduce" if node.op.opcode == "dot":
            return {"vector_ops": 2 * max(_registers(value.array) for value in node.operands)}
        case "reduce":
            crosses_lanes = len(operand.shape) - 1 in node.integers("dimensions")
            return {
                "vector_ops": _registers(operand) * len(node.results) ** 2,
                "cross_lane_ops": result.size / _SUBLANES * crosses_lanes,
            }
        case "transpose":
            # The matrix unit takes either order.
            keeps_lanes = node.integers("dimensions")[-1:] == [len(result.shape) - 1]
            is_free = keeps_lanes or op.has_product
            return {"cross_lane_ops": 0 if is_free else _registers(result) * result.bits / 32}
        case "gather":
            return {"gathered_rows": result.size / max(math.prod(node.integers("slice_sizes")), 1)}
        case "scatter":
            shape = _update_of(node).shape
            window = node.integers("update_window_dims")
            return {"scattered_rows": math.prod(n for i, n in enumerate(shape) if i not in window)}
        case "sort" | "topk" | "TopK":
            # A bitonic network, or for a few of the largest, a pass for each.
            levels = math.log2(max(operand.shape[[*node.integers("dimensions"), -1][0]], 1))
            passes = min([levels * (levels + 1) / 2, *node.integers("k")])
            return {
                "vector_ops": _registers(operand) * len(node.results) * passes * _COMPARE_AND_SWAP
            }
        case "reduce-window" | "select-and-scatter":
            window = hlo.integers(_field(node, "size"))
            return {"vector_ops": _registers(result) * min(math.prod(window), _LONGEST_WINDOW)}
        case "rng" | "rng-bit-generator":
            return {"vector_ops": _registers(node.results[-1].array) * _RANDOM_BITS}
        case opcode if opcode in _TRANSCENDENTALS:
            registers = _registers(result)
            return {"transcendentals": registers, "vector_ops": registers * _AROUND_TRANSCENDENTAL}
    return {"vector_ops": _registers(result)}


def _field(node: Node, name: str) -> str:
    """Of the node's window."""
    found = re.search(rf"\b{name}=([\dx]+)", node.op.attribute("window") or "")
    return found[1] if found else ""


def _product(node: Node) -> dict[str, Any]:
    left, right = (value.array for value in node.operands[:2])

    def size(array: hlo.Array, attribute: str) -> int:
        return max(math.prod(array.shape[axis] for axis in node.integers(attribute)), 1)

    if node.opcode == "convolution":
        labels = (node.op.attribute("dim_labels") or "").partition("_")[2]
        features = max(right.shape[labels.index("o")], 1)
        batches = math.prod(
            node.integers("feature_group_count") + node.integers("batch_group_count")
        )
        # The zeros of a dilated input are skipped.
        contracted = right.size // features // math.prod(hlo.integers(_field(node, "lhs_dilate")))
        rows, columns = node.results[0].array.size // features, features // batches
    else:
        batches, contracted = size(left, "lhs_batch_dims"), size(left, "lhs_contracting_dims")
        rows = left.size // (batches * contracted)
        columns = right.size // (batches * contracted * size(right, "rhs_group_dims"))
    wider = max(left, right, key=lambda array: array.bits)
    return {
        "batches": batches,
        "rows": rows,
        "contracted": contracted,
        "columns": columns,
        "type": _NARROW_TYPES.get(wider.element, "f8E4M3FN" if wider.bits <= 8 else "bf16"),
        "passes": _passes(node, wider),
    }


def _passes(node: Node, operand: hlo.Array) -> int:
    """A wider operand is cut into pieces, and each pair that affects the result is multiplied."""
    if operand.element[0] in "su":
        pieces = max(operand.bits // 8, 1)
        return pieces * (pieces + 1) // 2
    if algorithm := re.search(r"_x(\d)", node.op.attribute("algorithm") or ""):
        return int(algorithm[1])
    precision = node.op.attribute("operand_precision") or ""
    passes = (
        1 if operand.bits < 32 else 6 if "highest" in precision else 3 if "high" in precision else 1
    )
    return passes * (4 if operand.element[0] == "c" else 1)
