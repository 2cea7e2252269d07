"""Aims a module's TPU custom calls at drypod. launcher/frontends/xla/handler.h has the form."""

import base64
import json
from collections.abc import Iterable, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from drypod._jax import call_notes, concurrency, modules

TARGET = "drypod"
_HBM_COLOR = 0
_DROPPED = "drypod.dropped"
# Holds, as JSON, what only the lowering knew of a kernel.
SOURCE = "drypod.source"
XLA_COLLECTIVES = tuple(
    f"stablehlo.{name}"
    for name in ("all_gather", "all_reduce", "all_to_all", "collective_permute", "reduce_scatter")
)


def describe(
    calls: modules.CallGraph, mesh_size: int, **notes: bool
) -> tuple[dict[Any, dict[str, Any]], set[Any]]:
    """Gives each kernel call as a drypod.proto.Kernel with these notes, and those that borrow."""
    _release_dataflow_effects(calls.ops["tpu_custom_call"])
    configs = {
        op: json.loads(op.attributes["backend_config"].value) for op in calls.ops["tpu_custom_call"]
    }
    if not configs:
        return {}, set()
    borrowers = set()
    if mesh_size > 1:
        semaphores = {
            op: call_notes.semaphores_of(
                _body(config), config["custom_call_config"], _source(op).get("has_handles", False)
            )
            for op, config in configs.items()
        }
        borrowers = call_notes.find_borrowers(calls, semaphores)
    overlaps = _note_overlaps(calls, configs)
    return {
        op: _describe(calls, op, config, op in borrowers, overlaps.get(op, {}) | notes)
        for op, config in configs.items()
    }, borrowers


def is_sharded(calls: modules.CallGraph, op: Any) -> bool:
    """A `vmap` may take all of a `shard_map`'s axes, and then each chip runs the whole kernel."""
    return bool(calls.ops["SPMDFullToShardShape"]) or calls.is_within(op, "sdy.manual_computation")


def name_of(op: Any) -> str:
    return str(op.attributes["kernel_name"].value) if "kernel_name" in op.attributes else "kernel"


def redirect(module: Any, job: int, mesh_size: int) -> list[dict[str, Any]]:
    """Returns the kernels, each as a drypod.proto.Kernel."""
    calls = modules.CallGraph(module)
    kernels, borrowers = describe(calls, mesh_size)
    if not kernels:
        return []
    keys = _pair_branches(calls, kernels)
    deferring = set()
    # When all of a mesh's work is in communicating kernels, its chips already fail together. A
    # wait that no later kernel satisfies is found only at the end.
    if mesh_size > 1 and (
        borrowers
        or any(calls.ops[kind] for kind in XLA_COLLECTIVES)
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
                mesh_size=mesh_size if is_sharded(calls, op) else 1,
                shared_key=keys.get(op, 0),
                defers_failure=int(op in deferring),
            )
        modules.replace(op, results)
    return list(kernels.values())


def _release_dataflow_effects(ops: Sequence[Any]) -> None:
    """A TPU's compiler drops a `DATAFLOW_SIDE_EFFECTING` kernel whose results nothing needs."""
    for op in reversed(ops):
        attributes = op.attributes
        if "mhlo.frontend_attributes" not in attributes:
            continue
        users = (use.owner for result in op.results for use in result.uses)
        if "xla_allow_dce_side_effecting_op" in attributes["mhlo.frontend_attributes"] and all(
            _DROPPED in user.attributes for user in users
        ):
            attributes["has_side_effect"] = ir.BoolAttr.get(False)
            attributes[_DROPPED] = ir.UnitAttr.get()


def _note_overlaps(calls: modules.CallGraph, configs: dict[Any, Any]) -> dict[Any, dict[str, Any]]:
    units = {op: call_notes.units_of(_body(config)) for op, config in configs.items()}
    numbers = {op: number for number, op in enumerate(configs, 1)}
    return {
        op: {"call": numbers[op], "concurrent_calls": [numbers[other] for other in others]}
        for op, others in concurrency.find(calls, units).items()
        if others
    }


def _source(op: Any) -> dict[str, Any]:
    return json.loads(op.attributes[SOURCE].value) if SOURCE in op.attributes else {}


def _body(config: dict[str, Any]) -> bytes:
    return base64.b64decode(config["custom_call_config"]["body"])


def _describe(
    calls: modules.CallGraph,
    op: Any,
    config: dict[str, Any],
    may_borrow: bool,
    further_notes: dict[str, Any],
) -> dict[str, Any]:
    call = config["custom_call_config"]
    source = _source(op)
    source.pop("has_handles", None)
    aliases = map(stablehlo.OutputOperandAlias, op.attributes.get("output_operand_aliases", ()))
    limits = [scope["size"] for scope in config.get("scoped_memory_configs", ())]
    mesh = source.pop("mesh", ())
    notes = {
        "disable_bounds_checks": call.get("disable_bounds_checks", False),
        "disable_semaphore_checks": call.get("disable_semaphore_checks", False),
        "may_borrow": may_borrow,
        "mesh_axes": [name for name, _ in mesh],
        "mesh_shape": [size for _, size in mesh],
        "in_hbm": [
            entry["operand_index"]
            for entry in call.get("input_memory_space_colors", ())
            if entry["color"] == _HBM_COLOR
        ],
        "kept_bytes": call_notes.kept_bytes(calls, op),
        **call_notes.describe_operands(calls, op),
        **further_notes,
    }
    communicates = call.get("has_communication", False)
    kernel = {
        "name": name_of(op),
        "module": base64.b64encode(call_notes.as_text(_body(config), notes).encode()).decode(),
        "operands": _describe_arrays(op.operands, source.pop("operands_on_core", ())),
        "results": _describe_arrays(op.results, source.pop("results_on_core", ())),
        "aliases": {a.operand_index: sum(a.output_tuple_indices) for a in aliases},
        # Borrowing takes a view of the whole mesh, but adds no barrier.
        "has_communication": communicates or may_borrow,
        "collective_id": call.get("collective_id"),
        "skip_device_barrier": call.get("skip_device_barrier", False)
        or (may_borrow and not communicates),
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


def _is_kept_argument(calls: modules.CallGraph, value: Any) -> bool:
    """Whether it is an argument of the whole program, and not donated."""
    if not isinstance(value.owner, ir.Block):
        return False
    sources = calls.sources_of(value)
    if sources is None:
        return value.owner.owner.operation.name == "func.func" and not calls.is_donated(value)
    return len(sources) == 1 and _is_kept_argument(calls, sources[0])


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
    if numbers["mesh_size"] > 1:
        operands = [*operands, stablehlo.partition_id()]
    else:
        operands = [*operands, stablehlo.constant(ir.Attribute.parse("dense<0> : tensor<ui32>"))]
    return ir.Operation.create("stablehlo.custom_call", results, operands, attributes).results
