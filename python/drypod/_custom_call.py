"""Edits the StableHLO that calls drypod. launcher/frontends/xla/handler.h has the attributes."""

import base64
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

TARGET = "drypod"
_TYPED_FFI = 4
# Marks a kernel that communicates, and holds its collective id or -1.
_COLLECTIVE = "drypod.collective_id"
_XLA_COLLECTIVES = ("stablehlo.all_", "stablehlo.collective_", "stablehlo.reduce_scatter")


@dataclasses.dataclass(frozen=True)
class Kernel:
    """What a drypod.proto.Kernel says, but for the shapes of its arrays."""

    module: str
    operands_on_core: set[int]
    results_on_core: set[int]
    fields: Mapping[str, Any]


def partition_id() -> Any:
    return stablehlo.partition_id()


def round_to_bfloat16(value: Any) -> Any:
    return stablehlo.reduce_precision(value, exponent_bits=8, mantissa_bits=7)


def last_op() -> Any:
    """Returns the op that was just built."""
    point: Any = ir.InsertionPoint.current
    ops = point.block.operations
    if point.ref_operation is None:
        return ops[len(ops) - 1].operation
    return ops[[op.operation for op in ops].index(point.ref_operation) - 1].operation


def name_allocations(scope: Any, names: Sequence[str]) -> None:
    """Names the allocations at the start of a `tpu.region`, for reports."""
    if scope.name != "tpu.region":
        return
    ops = (op.operation for op in scope.regions[0].blocks[0].operations)
    allocations = (op for op in ops if op.name in ("memref.alloca", "tpu.sem_alloc"))
    for name, allocation in zip(names, allocations, strict=False):
        allocation.attributes["drypod.name"] = ir.StringAttr.get(name)


def mosaic_module(call: Any) -> bytes:
    """Returns what a TPU custom call would hand to the TPU's compiler."""
    config = json.loads(call.attributes["backend_config"].value)
    return base64.b64decode(config["custom_call_config"]["body"])


def redirect(call: Any, kernel: Kernel, mesh_size: int) -> None:
    """Turns a TPU custom call, whose last operand is the partition id, into one of drypod."""
    description = {
        **kernel.fields,
        "module": base64.b64encode(kernel.module.encode()).decode(),
        "operands": _describe_arrays(list(call.operands)[:-1], kernel.operands_on_core),
        "results": _describe_arrays(call.results, kernel.results_on_core),
    }
    _set_target(call, json.dumps(description), mesh_size)
    if kernel.fields["has_communication"]:
        collective_id = kernel.fields["collective_id"]
        call.attributes[_COLLECTIVE] = _integer(-1 if collective_id is None else collective_id)


def coordinate(module: Any) -> None:
    """Settles what depends on the whole module: what is unused, how calls pair, where they fail."""
    with module.context, ir.Location.unknown():
        calls = _CallGraph(module)
        kernels = [op for op in calls.ops if _mesh_size(op) > 0]
        if not kernels:
            return
        for kernel in kernels:
            _mark_unused_results(kernel)
            _mark_copied_operands(calls, kernel)
        for op in calls.ops:
            if op.name == "stablehlo.case":
                _pair_branches(calls, op)
        # When all of a mesh's work is in communicating kernels, its chips already fail together.
        if any(_may_fail_alone(op) for op in calls.ops):
            for op in calls.ops:
                if op.name == "sdy.manual_computation":
                    _defer_failures(calls, op)


class _CallGraph:
    def __init__(self, module: Any) -> None:
        self.ops = _ops_within(module.operation)
        self._functions = {
            op.attributes["sym_name"].value: op for op in self.ops if op.name == "func.func"
        }

    def kernels_under(self, region: Any) -> Iterator[Any]:
        """Yields the calls of drypod in a region and in the functions that it calls."""
        pending = [op.operation for block in region.blocks for op in block.operations]
        seen = set()
        while pending:
            for op in _ops_within(pending.pop()):
                if _mesh_size(op) > 0:
                    yield op
                elif op.name == "func.call" and op.attributes["callee"].value not in seen:
                    seen.add(op.attributes["callee"].value)
                    pending.append(self._functions[op.attributes["callee"].value])


def _ops_within(root: Any) -> list[Any]:
    """Lists the ops that matter here, `root` too, since most of a module does not."""
    wanted = (
        "func.func",
        "func.call",
        "stablehlo.case",
        "stablehlo.custom_call",
        "sdy.manual_computation",
        *_XLA_COLLECTIVES,
    )
    found = []

    def visit(op: Any) -> Any:
        if op.name.startswith(wanted):
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    return found


def _mark_unused_results(call: Any) -> None:
    unused = [i for i, result in enumerate(call.results) if not list(result.uses)]
    if unused:
        kernel = json.loads(call.attributes["backend_config"]["kernel"].value)
        for index in unused:
            kernel["results"][index]["is_unused"] = True
        _configure(call, kernel=ir.StringAttr.get(json.dumps(kernel)))


def _mark_copied_operands(calls: _CallGraph, call: Any) -> None:
    """XLA copies an aliased operand that the caller keeps, which the timing model counts."""
    if "output_operand_aliases" not in call.attributes:
        return
    kernel = json.loads(call.attributes["backend_config"]["kernel"].value)
    for index in map(int, kernel["aliases"]):
        kernel["operands"][index]["is_copied"] = _is_kept_argument(calls, call.operands[index])
    _configure(call, kernel=ir.StringAttr.get(json.dumps(kernel)))


def _is_kept_argument(calls: _CallGraph, value: Any) -> bool:
    """Whether it is an argument of the whole program, and not donated."""
    if not isinstance(value.owner, ir.Block):
        return False
    position = ir.BlockArgument(value).arg_number
    owner = value.owner.owner.operation
    if owner.name == "sdy.manual_computation":
        return _is_kept_argument(calls, owner.operands[position])
    if owner.name != "func.func":
        return False
    name = owner.attributes["sym_name"].value
    if name == "main":
        marks = owner.attributes["arg_attrs"][position] if "arg_attrs" in owner.attributes else ()
        return "tf.aliasing_output" not in marks and "jax.buffer_donor" not in marks
    callers = [
        c for c in calls.ops if c.name == "func.call" and c.attributes["callee"].value == name
    ]
    return len(callers) == 1 and _is_kept_argument(calls, callers[0].operands[position])


def _pair_branches(calls: _CallGraph, case: Any) -> None:
    """Chips that take different branches reach different call sites, so these pair by their id."""
    branches = [
        [call for call in calls.kernels_under(region) if _COLLECTIVE in call.attributes]
        for region in case.regions
    ]
    if sum(map(bool, branches)) > 1:
        for call in (call for branch in branches for call in branch):
            _configure(call, shared_key=_integer(-2 - call.attributes[_COLLECTIVE].value))


def _may_fail_alone(op: Any) -> bool:
    """Whether, at this op, one chip could fail while another waits for it inside XLA."""
    is_lone_kernel = _mesh_size(op) > 1 and _COLLECTIVE not in op.attributes
    return is_lone_kernel or bool(op.name.startswith(_XLA_COLLECTIVES))


def _defer_failures(calls: _CallGraph, computation: Any) -> None:
    """Ends a `shard_map` with a checkpoint, where its chips fail together."""
    kernels = list(calls.kernels_under(computation.regions[0]))
    ops = computation.regions[0].blocks[0].operations
    end = ops[len(ops) - 1]
    passed = {i: v for i, v in enumerate(end.operands) if isinstance(v.type, ir.RankedTensorType)}
    mesh_size = max(map(_mesh_size, kernels), default=0)
    if mesh_size < 2 or not passed:
        return
    for kernel in kernels:
        _configure(kernel, defers_failure=_integer(1))
    aliases = [
        stablehlo.OutputOperandAlias.get([i] if len(passed) > 1 else [], i, [])
        for i in range(len(passed))
    ]
    with ir.InsertionPoint(end):
        checkpoint = ir.Operation.create(
            "stablehlo.custom_call",
            results=[value.type for value in passed.values()],
            operands=[*passed.values(), partition_id()],
            attributes={"output_operand_aliases": ir.ArrayAttr.get(aliases)},
        )
    _set_target(checkpoint, "", mesh_size)
    for index, result in zip(passed, checkpoint.results, strict=True):
        end.operands[index] = result


def _set_target(call: Any, kernel: str, mesh_size: int) -> None:
    call.attributes["call_target_name"] = ir.StringAttr.get(TARGET)
    call.attributes["api_version"] = _integer(_TYPED_FFI, bits=32)
    call.attributes["backend_config"] = ir.DictAttr.get(
        {
            "kernel": ir.StringAttr.get(kernel),
            "mesh_size": _integer(mesh_size),
            "shared_key": _integer(0),
            "defers_failure": _integer(0),
        }
    )


def _configure(call: Any, **changes: Any) -> None:
    settings = {entry.name: entry.attr for entry in call.attributes["backend_config"]}
    call.attributes["backend_config"] = ir.DictAttr.get(settings | changes)


def _mesh_size(op: Any) -> int:
    """Zero unless the op calls drypod."""
    if op.name != "stablehlo.custom_call" or op.attributes["call_target_name"].value != TARGET:
        return 0
    return int(op.attributes["backend_config"]["mesh_size"].value)


def _describe_arrays(values: Iterable[Any], on_core: set[int]) -> list[dict[str, object]]:
    return [
        {
            "type": str(value.type.element_type).removeprefix("u"),
            "shape": value.type.shape,
            "on_core": i in on_core,
        }
        for i, value in enumerate(values)
    ]


def _integer(value: int, bits: int = 64) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(bits), value)
