"""Predicts one call of a function, or of a StableHLO module, and runs nothing."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import compiler as jax_compiler
from jax._src.interpreters import mlir
from jax._src.lib import _jax, xla_client
from jax.experimental import mesh_utils
from jaxlib.mlir import ir

from drypod._jax import compiler, modules, programs, steering
from drypod._xla import hlo

_BYTECODE = b"ML\xefR"


def predict(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    jitted: Any = function if hasattr(function, "lower") else jax.jit(function)
    compiled = jitted.lower(*args, **kwargs).compile({compiler.WITHOUT_DATA: True})
    program = programs.find(compiled.runtime_executable())
    if program is None or program.has_data:
        raise ValueError("drypod.predict needs a function that runs on the pod's devices")
    return program.plan(_arguments_of(compiled, jax.tree.leaves((args, kwargs)))).predict()


def _arguments_of(compiled: Any, leaves: Sequence[Any]) -> steering.Arguments:
    """Static arguments are not among the executable's, and are told apart by having no shape."""
    if len(leaves) != compiled.in_tree.num_leaves:
        leaves = [leaf for leaf in leaves if hasattr(leaf, "shape")]
    if len(leaves) != compiled.in_tree.num_leaves:
        return ()
    executable = compiled._executable
    kept = [leaves[position] for position in sorted(executable._kept_var_idx)]
    return [
        steering.values_of(jax.device_put(leaf, sharding))
        if not isinstance(leaf, jax.ShapeDtypeStruct) and not steering.is_large(leaf)
        else None
        for leaf, sharding in zip(kept, executable._in_shardings, strict=False)
    ]


def launch_module(contents: bytes) -> None:
    """Counts one run of a StableHLO module in the open profiles. Raises ValueError."""
    with mlir.make_ir_context() as context:
        try:
            if contents.startswith(_BYTECODE):
                module = _jax.mlir.deserialize_portable_artifact(contents, context)
            else:
                module = ir.Module.parse(contents.decode("utf-8-sig"))
        except (ir.MLIRError, RuntimeError, UnicodeDecodeError) as error:
            raise ValueError(f"it is not StableHLO: {error}") from None
        calls = modules.CallGraph(module)
        mains = [op for op in calls.ops["func.func"] if op.attributes["sym_name"].value == "main"]
        if not mains:
            raise ValueError("it has no function @main")
        if "?" in str(mains[0].attributes["function_type"]):
            raise ValueError("it has symbolic shapes: export it again with fixed ones")
        devices = _devices_for(module, calls)
    client = devices[0].client
    options = jax_compiler.get_compile_options(
        num_replicas=1,
        num_partitions=len(devices),
        device_assignment=devices.reshape(1, -1),
        env_options_overrides={compiler.WITHOUT_DATA: "true"},
        backend=client,
    )
    options.executable_build_options.use_shardy_partitioner = bool(calls.ops["sdy.mesh"])
    options.executable_build_options.allow_spmd_sharding_propagation_to_output = [True]
    try:
        executable = compiler.compile_for_pod(
            client, module, xla_client.DeviceList(tuple(devices)), options
        )
    except RuntimeError as error:
        raise ValueError(f"it does not compile: {error}") from None
    program = programs.find(executable)
    assert program is not None
    program.plan().launch()


def _devices_for(module: Any, calls: modules.CallGraph) -> Any:
    """A module numbers its devices. They are laid on the pod as `jax.make_mesh` would lay them."""
    meshes = [
        [int(size) for size in re.findall(r'"=(\d+)', str(op.attributes["mesh"]))]
        for op in calls.ops["sdy.mesh"]
    ]
    tilings = re.findall(r"devices=\[([\d,]+)\]", "" if meshes else str(module))
    attributes = module.operation.attributes
    stated = (
        [attributes["mhlo.num_partitions"].value] if "mhlo.num_partitions" in attributes else []
    )
    shape = max([*meshes, *map(hlo.integers, tilings), stated], key=math.prod)
    devices = jax.devices()
    if (count := math.prod(shape)) > len(devices):
        raise ValueError(f"it is for {count} devices, and the pod has {len(devices)}")
    if shape in meshes and 1 < count == len(devices):
        return mesh_utils.create_device_mesh(shape, allow_split_physical_axes=True).ravel()
    return np.array(devices[:count])
