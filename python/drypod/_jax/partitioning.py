"""Has XLA partition a module, and do nothing else that depends on its being for a CPU.

The compilation goes on with a stub in the module's place. So it gives an executable with the right
shapes and shardings, quickly, and that must never be run.
"""

import dataclasses
import itertools
import json
import re
from typing import Any

import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib import _jax, xla_client
from jaxlib.mlir import ir

from drypod._jax import backend, dots, expansions, kernel_calls, modules, transformations
from drypod._xla import hlo, model, transfers

_PASSES = (
    "call-inliner",
    "conditional-canonicalizer",
    "cse",
    "dce",
    "flatten-call-graph",
    "sharding-propagation",
    "sharding-remover",
    "shardy-xla",
    "spmd-partitioning",
    "tuple-simplifier",
    "while-loop-trip-count-annotator",
    "zero_sized_hlo_elimination",
)
# The model knows these as a TPU does.
_UNEXPANDED = ("AllocateBuffer", "chlo.ragged_dot", "ragged_all_to_all")

_requests = itertools.count()
_partitioned: dict[str, hlo.Module] = {}


@dataclasses.dataclass(frozen=True)
class Source:
    """What JAX asked to have compiled."""

    lowered: Any
    client: Any
    devices: Any
    options: Any


@dataclasses.dataclass(frozen=True)
class Partitioned:
    module: hlo.Module
    # Each as a Module.KernelCall, by the number in its custom call.
    kernels: list[dict[str, Any]]
    parameters_on_host: list[int]


def partition(source: Source, has_data: bool) -> tuple[Partitioned, Any]:
    """Also returns the stub. With data, it gives only the kernels' names."""
    request = str(next(_requests))
    with source.lowered.context, ir.Location.unknown():
        module = _prepare(source.lowered)
        calls = modules.CallGraph(module)
        described = (
            {}
            if has_data
            else kernel_calls.describe(calls, len(source.devices), without_data=True)[0]
        )
        kernels = [
            {
                "kernel": described.get(op, {"name": kernel_calls.name_of(op)}),
                "is_sharded": kernel_calls.is_sharded(calls, op),
            }
            for op in calls.ops["tpu_custom_call"]
        ]
        _number_kernels(calls.ops["tpu_custom_call"])
        marks = calls.function_named("main").attributes.get("arg_attrs", ())
        on_host = [i for i, mark in enumerate(marks) if _names_host(mark, "mhlo.memory_kind")]
    transformations.request(module, _capture, request)
    options = xla_client.CompileOptions.ParseFromString(source.options.SerializeAsString())
    options.env_option_overrides = transformations.only(_PASSES)
    devices = source.devices
    if len(devices) > 1 and source.client.device_count() > backend.MOST_RUN_DEVICES:
        # XLA never asks whether they are distinct.
        first = source.client.local_devices()[0]
        devices = xla_client.DeviceList((first,) * len(devices))
        options.device_assignment = xla_client.DeviceAssignment.create(
            np.full((1, len(devices)), first.id)
        )
    try:
        stub = source.client.compile_and_load(module, devices, options)
        return Partitioned(_partitioned[request], kernels, on_host), stub
    finally:
        _partitioned.pop(request, None)


def whole(source: Source) -> hlo.Module:
    """The module as it is before partitioning, where arrays outside a `shard_map` are whole."""
    with source.lowered.context, ir.Location.unknown():
        module = _prepare(source.lowered)
        _number_kernels(modules.ops_by_kind(module.operation)["tpu_custom_call"])
        computation = _jax.mlir.mlir_module_to_xla_computation(mlir.module_to_bytecode(module))
    return hlo.Module(transformations.text_of(computation.get_hlo_module()))


def _prepare(lowered: Any) -> Any:
    """XLA:CPU drops JAX's placements, but leaves the TPU compiler's form of them alone."""
    module = modules.copy_of(lowered)
    expansions.expand(module, keeping=_UNEXPANDED)
    for op in modules.ops_by_kind(module.operation)["annotate_device_placement"]:
        is_to_host = _names_host(op.attributes["mhlo.frontend_attributes"], "_xla_buffer_placement")
        target = transfers.TO_HOST if is_to_host else transfers.TO_DEVICE
        op.attributes["call_target_name"] = ir.StringAttr.get(target)
        op.attributes["has_side_effect"] = ir.BoolAttr.get(False)
        del op.attributes["mhlo.frontend_attributes"]
    return module


def _names_host(attributes: Any, name: str) -> bool:
    return name in attributes and "host" in attributes[name].value


def _number_kernels(ops: list[Any]) -> None:
    for number, op in enumerate(ops):
        op.attributes["call_target_name"] = ir.StringAttr.get(model.KERNEL)
        op.attributes["backend_config"] = ir.StringAttr.get(str(number))
        if "mhlo.frontend_attributes" in op.attributes:
            del op.attributes["mhlo.frontend_attributes"]


def _capture(text: str, request: str) -> str:
    """The stub is one custom call, since XLA makes no code for that."""
    module = _partitioned[request] = hlo.Module(text)
    entry = module.computations[module.entry].values()
    writer = hlo.Writer("stub")
    for op in entry:
        if op.opcode == "parameter":
            name = f"metadata={{op_name={json.dumps(op.scope, ensure_ascii=False)}}}"
            writer.add(op.type, op.opcode, literal=op.arguments, attributes=name)
    call = f'custom_call_target="{dots.TARGET}", api_version=API_VERSION_TYPED_FFI'
    # Only the header says which results are in the host's memory.
    [results] = re.findall(
        r"entry_computation_layout=\{.*?\)->(.*?)\}(?:, [a-z_]+=|$)", module.lines[0]
    )
    writer.add(results, "custom-call", attributes=call)
    return f"{module.lines[0]}\nENTRY {writer.as_computation()}"
