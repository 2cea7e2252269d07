"""Aims a module's TPU custom calls at drypod. launcher/frontends/xla/handler.h has the form."""

import base64
import json
from collections.abc import Iterable, Sequence
from typing import Any

from jax._src.lib import tpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from drypod._jax import modules

TARGET = "drypod"
# Holds, as JSON, what only the lowering knew of a kernel.
SOURCE = "drypod.source"
XLA_COLLECTIVES = tuple(
    f"stablehlo.{name}"
    for name in ("all_gather", "all_reduce", "all_to_all", "collective_permute", "reduce_scatter")
)


def redirect(module: Any, job: int, mesh_size: int) -> None:
    calls = modules.CallGraph(module)
    kernels = {op: _describe(calls, op) for op in calls.ops["tpu_custom_call"]}
    if not kernels:
        return
    keys = _pair_branches(calls, kernels)
    deferring = set()
    # When all of a mesh's work is in communicating kernels, its chips already fail together.
    if mesh_size > 1 and (
        any(calls.ops[kind] for kind in XLA_COLLECTIVES)
        or not all(kernel["has_communication"] for kernel in kernels.values())
    ):
        for computation in calls.ops["sdy.manual_computation"]:
            inside = set(calls.reached_from([computation], "tpu_custom_call"))
            if inside and _add_checkpoint(computation, job, mesh_size):
                deferring |= inside
    for op, kernel in kernels.items():
        with ir.InsertionPoint(op), op.location:
            kept = (
                "has_side_effect",
                "output_operand_aliases",
                "result_layouts",
                "mhlo.frontend_attributes",
            )
            attributes = {name: op.attributes[name] for name in kept if name in op.attributes}
            scalar = ir.Attribute.parse("dense<> : tensor<0xindex>")
            attributes["operand_layouts"] = ir.ArrayAttr.get(
                [*op.attributes["operand_layouts"], scalar]
            )
            results = _call(
                [result.type for result in op.results],
                list(op.operands),
                attributes,
                kernel=json.dumps(kernel),
                job=job,
                mesh_size=mesh_size,
                shared_key=keys.get(op, 0),
                defers_failure=int(op in deferring),
            )
        modules.replace(op, results)


def _describe(calls: modules.CallGraph, op: Any) -> dict[str, Any]:
    """Returns a drypod.proto.Kernel."""
    config = json.loads(op.attributes["backend_config"].value)
    call = config["custom_call_config"]
    source = json.loads(op.attributes[SOURCE].value) if SOURCE in op.attributes else {}
    aliases = map(stablehlo.OutputOperandAlias, op.attributes.get("output_operand_aliases", ()))
    limits = [scope["size"] for scope in config.get("scoped_memory_configs", ())]
    kernel = {
        "name": op.attributes["kernel_name"].value if "kernel_name" in op.attributes else "kernel",
        "module": base64.b64encode(_as_text(base64.b64decode(call["body"])).encode()).decode(),
        "operands": _describe_arrays(op.operands, source.pop("operands_on_core", ())),
        "results": _describe_arrays(op.results, source.pop("results_on_core", ())),
        "aliases": {a.operand_index: sum(a.output_tuple_indices) for a in aliases},
        "has_communication": call.get("has_communication", False),
        "collective_id": call.get("collective_id"),
        "skip_device_barrier": call.get("skip_device_barrier", False),
        "vmem_limit_bytes": min(limits, default=None),
        **source,
    }
    for result, array in zip(op.results, kernel["results"], strict=True):
        array["is_unused"] = not list(result.uses)
    # XLA copies an aliased operand that the caller keeps, which the timing model counts.
    for index in kernel["aliases"]:
        kernel["operands"][index]["is_copied"] = _is_kept_argument(calls, op.operands[index])
    return kernel


def _describe_arrays(values: Iterable[Any], on_core: Sequence[int]) -> list[dict[str, object]]:
    return [
        {
            "type": str(value.type.element_type).removeprefix("u"),
            "shape": value.type.shape,
            "on_core": i in on_core,
        }
        for i, value in enumerate(values)
    ]


def _as_text(module: bytes) -> str:
    """jaxlib's MLIR is newer than ours, and its text changes less than its bytecode."""
    with ir.Context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        tpu.register_dialect(context)
        operation = ir.Module.parse(module).operation
        return str(operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def _is_kept_argument(calls: modules.CallGraph, value: Any) -> bool:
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
    callers = [c for c in calls.ops["func.call"] if c.attributes["callee"].value == name]
    return len(callers) == 1 and _is_kept_argument(calls, callers[0].operands[position])


def _pair_branches(calls: modules.CallGraph, kernels: dict[Any, Any]) -> dict[Any, int]:
    """Chips that take different branches reach different call sites, so these pair by their id."""
    keys = {}
    for case in calls.ops["stablehlo.case"]:
        branches = [
            [
                op
                for op in calls.reached_from(modules.ops_of(region), "tpu_custom_call")
                if kernels[op]["has_communication"]
            ]
            for region in case.regions
        ]
        if sum(map(bool, branches)) > 1:
            for op in (op for branch in branches for op in branch):
                collective_id = kernels[op]["collective_id"]
                keys[op] = -1 if collective_id is None else -2 - collective_id
    return keys


def _add_checkpoint(computation: Any, job: int, mesh_size: int) -> bool:
    """Ends a `shard_map` with a call where its chips fail together, if it returns any array."""
    end = modules.ops_of(computation.regions[0])[-1]
    passed = {i: v for i, v in enumerate(end.operands) if isinstance(v.type, ir.RankedTensorType)}
    if not passed:
        return False
    aliases = [
        stablehlo.OutputOperandAlias.get([i] if len(passed) > 1 else [], i, [])
        for i in range(len(passed))
    ]
    with ir.InsertionPoint(end):
        results = _call(
            [value.type for value in passed.values()],
            list(passed.values()),
            {"output_operand_aliases": ir.ArrayAttr.get(aliases)},
            kernel="",
            job=job,
            mesh_size=mesh_size,
            shared_key=0,
            defers_failure=0,
        )
    for index, result in zip(passed, results, strict=True):
        end.operands[index] = result
    return True


def _call(
    results: Sequence[Any],
    operands: Sequence[Any],
    attributes: dict[str, Any],
    kernel: str,
    **numbers: int,
) -> Any:
    settings = {name: modules.integer(number) for name, number in numbers.items()}
    attributes = attributes | {
        "call_target_name": ir.StringAttr.get(TARGET),
        "api_version": modules.integer(modules.TYPED_FFI, bits=32),
        "backend_config": ir.DictAttr.get(settings | {"kernel": ir.StringAttr.get(kernel)}),
    }
    operands = [*operands, stablehlo.partition_id()]
    return ir.Operation.create("stablehlo.custom_call", results, operands, attributes).results
