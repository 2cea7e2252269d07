"""Notes in a kernel's Mosaic module what only the whole program shows about its call.

devices/megacore/compiler/call_notes.h lists the attributes. A recording holds them too.
"""

import dataclasses
import linecache
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax._src.lib import tpu
from jaxlib.mlir import ir

from drypod import _library
from drypod._jax import modules

# An array may come out of these just as a kernel left it.
_PASSING_OPS = (
    "tpu_custom_call",
    "func.call",
    "stablehlo.case",
    "stablehlo.optimization_barrier",
    "stablehlo.while",
)


@dataclasses.dataclass(frozen=True)
class Semaphores:
    """What a kernel does with the regular semaphores that outlive it."""

    barrier: int | None
    has_handles: bool
    waits: bool
    communicates: bool

    def may_reach(self, other: "Semaphores") -> bool:
        shares_barrier = self.barrier is not None and self.barrier == other.barrier
        return self.communicates and (shares_barrier or (self.has_handles and other.has_handles))


def semaphores_of(module: bytes, config: Mapping[str, Any], has_handles: bool) -> Semaphores:
    """The bytecode holds the names of its ops as they are spelt."""
    return Semaphores(
        barrier=config.get("collective_id") if b"tpu.sem_barrier" in module else None,
        has_handles=has_handles,
        waits=b"tpu.sem_wait" in module,
        communicates=config.get("has_communication", False),
    )


def units_of(module: bytes) -> set[str]:
    """Whether a kernel runs on TensorCores, on SparseCores, or on both."""
    if b"#tpu.core_type<sc_" not in module:
        return {"TensorCore"}
    return {"SparseCore", "TensorCore"} if b"#tpu.core_type<tc>" in module else {"SparseCore"}


def find_borrowers(calls: modules.CallGraph, kernels: Mapping[Any, Semaphores]) -> set[Any]:
    """The kernels that may wait for what a later kernel of their `shard_map` signals."""
    borrowers = set()
    for computation in calls.ops["sdy.manual_computation"]:
        inside = list(calls.reached_from([computation], "tpu_custom_call"))
        for op in (op for op in inside if kernels[op].waits):
            # One that does not communicate is run as if it did, so every chip must call it.
            if not kernels[op].communicates and calls.is_within(op, "stablehlo.case"):
                continue
            others = (other for other in inside if other is not op or calls.may_repeat(op))
            if any(kernels[other].may_reach(kernels[op]) for other in others):
                borrowers.add(op)
    return borrowers


def describe_operands(calls: modules.CallGraph, op: Any) -> dict[str, list[int]]:
    operands = list(enumerate(op.operands))
    return {
        "temporaries": [i for i, value in operands if _is_temporary(calls, value)],
        "computed": [
            i
            for i, value in operands
            if not isinstance(value.owner, ir.Block)
            and modules.kind_of(value.owner) not in _PASSING_OPS
        ],
    }


def kept_bytes(calls: modules.CallGraph, op: Any) -> list[int]:
    """Kernels send what they do not want to a last row, which their callers then slice off."""

    def rows_of(value: Any) -> float:
        limits: list[float] = []
        for use in value.uses:
            user = use.owner.operation
            if user.name == "stablehlo.slice":
                limits.append(user.attributes["limit_indices"][0])
            elif user.name == "func.return" and (callers := calls.callers_of(user.parent)):
                limits += (rows_of(call.results[use.operand_number]) for call in callers)
            else:
                return math.inf
        return max(limits, default=math.inf)

    def bytes_of(value: Any) -> int:
        shape = value.type.shape
        if not shape or (rows := rows_of(value)) >= shape[0]:
            return -1
        return int(rows * math.prod(shape[1:]) * np.dtype(modules.dtype_of(value)).itemsize)

    sizes = list(map(bytes_of, op.results))
    return sizes if max(sizes, default=-1) >= 0 else []


def as_text(module: bytes, notes: Mapping[str, int | Sequence[int] | Sequence[str]]) -> str:
    """jaxlib's MLIR is newer than ours, and its text changes less than its bytecode."""
    with ir.Context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        tpu.register_dialect(context)
        operation = ir.Module.parse(module).operation
        for name, note in notes.items():
            if note:
                operation.attributes[f"drypod.{name}"] = _attribute(note)
        text = str(operation.get_asm(print_generic_op_form=True, enable_debug_info=True))
    _share_cells(module)
    return text


def _attribute(note: Any) -> Any:
    if isinstance(note, bool):
        return ir.BoolAttr.get(note)
    if isinstance(note, int):
        return modules.integer(note)
    if isinstance(note[0], str):
        return ir.ArrayAttr.get([ir.StringAttr.get(text) for text in note])
    return ir.DenseI64ArrayAttr.get(note)


def _is_temporary(calls: modules.CallGraph, value: Any) -> bool:
    if len(list(value.uses)) > 1:
        return False
    if not isinstance(value.owner, ir.Block):
        return modules.kind_of(value.owner) != "stablehlo.constant"
    sources = calls.sources_of(value)
    if sources is None:
        return calls.is_donated(value)
    return all(_is_temporary(calls, source) for source in sources)


def _share_cells(module: bytes) -> None:
    """A notebook keeps its cells in `linecache` alone, with no time of change."""
    for name, entry in linecache.cache.copy().items():
        if len(entry) == 4 and entry[1] is None and name.encode(errors="replace") in module:
            _library.add_source(name, "".join(entry[2]))
