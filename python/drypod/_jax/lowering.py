"""The few changes to how JAX lowers for a TPU. Each needs what a finished module no longer has."""

import contextlib
import contextvars
import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax._src import callback, source_info_util, tpu_custom_call
from jax._src.pallas import mpmd, pallas_call
from jax._src.pallas.mosaic import helpers, lowering
from jaxlib.mlir import ir

from drypod._jax import kernel_calls
from drypod._jax.patching import wrap

# The jaxpr of the kernel that was last lowered to Mosaic. Its custom call is made next.
_kernel_jaxpr: contextvars.ContextVar[Any] = contextvars.ContextVar("kernel_jaxpr", default=None)
_ALLOCATIONS = ("memref.alloca", "tpu.alloca_union", "tpu.sem_alloc")


def hook() -> None:
    # It would move a kernel's source lines out of its module.
    if "jax_mosaic_unzip_debug_locations" in jax.config.values:
        jax.config.update("jax_mosaic_unzip_debug_locations", False)
    _call_back_in_process()
    _name_kernel_arguments()
    _name_scoped_buffers()
    _keep_lines_apart()
    _keep_lines_of_nested_kernels()


def _call_back_in_process() -> None:
    """A TPU calls Python through `send` and `recv`. A CPU client cannot even make that callback."""

    @wrap(callback, "emit_python_callback")
    def _(original: Any, ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if tuple(ctx.module_context.platforms) == ("tpu",):
            module = dataclasses.replace(ctx.module_context, platforms=("cpu",), backend=None)
            ctx = ctx.replace(module_context=module)
        return original(ctx, *args, **kwargs)


def _name_kernel_arguments() -> None:
    """Mosaic has no names for a kernel's references, and findings need them."""

    for name in ("lower_jaxpr_into_pipelined_module", "lower_jaxpr_into_unpipelined_module"):

        @wrap(lowering, name)
        def _(original: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            _kernel_jaxpr.set(next(a for a in (*args, *kwargs.values()) if hasattr(a, "eqns")))
            return result

    @wrap(tpu_custom_call, "_tpu_custom_call_lowering")
    def _(original: Any, ctx: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        results = original(ctx, *args, config=config, **kwargs)
        if (jaxpr := _kernel_jaxpr.get()) is not None:
            _kernel_jaxpr.set(None)
            arrays = jaxpr.invars[: len(args) + len(results)]
            source = {
                "has_handles": any(
                    str(getattr(v.aval, "dtype", "")) == "semaphore" for v in arrays
                ),
                "argument_names": _argument_names(jaxpr),
                "call_stack": _definition(jaxpr),
                "operands_on_core": _on_core(config.input_memory_spaces),
                "results_on_core": _on_core(config.output_memory_spaces),
                "mesh": _mesh_of(ctx.module_context.axis_context),
            }
            _last_op().attributes[kernel_calls.SOURCE] = ir.StringAttr.get(json.dumps(source))
        return results


def _name_scoped_buffers() -> None:
    """Nor has it names for the buffers of `run_scoped`."""

    def lower(rule: Any, *args: Any, jaxpr: Any, **params: Any) -> Any:
        results = rule(*args, jaxpr=jaxpr, **params)
        names = _argument_names(jaxpr)
        # The profile tells this one from a user's own "sem", and names its waits by their copy.
        if names == ["sem"] and jaxpr.debug_info.func_filename == helpers.__file__:
            names = ["sync_copy.sem"]
        _name_allocations(_last_op(), names)
        return results

    for rules in lowering.lowering_rules.values():
        for primitive, rule in rules.items():
            if primitive.name == "run_scoped":
                rules[primitive] = functools.partial(lower, rule)


def _keep_lines_apart() -> None:
    """Pallas lowers a primitive once and inlines that wherever it recurs. Without this, each copy
    would also name the line of the first."""

    @wrap(lowering, "_emit_pallas_lowering_rule_as_fun")
    def _(original: Any, *args: Any, **kwargs: Any) -> Any:
        with ir.Location.unknown():
            return original(*args, **kwargs)


def _keep_lines_of_nested_kernels() -> None:
    """What a primitive's own rule traces gets the line that bound that primitive. A kernel that a
    library calls from such a rule would have that one line for all of its ops."""

    @contextlib.contextmanager
    def with_own_lines() -> Iterator[None]:
        state = source_info_util._source_info_context
        outer = state.context
        state.context = source_info_util.SourceInfo(None, outer.name_stack)
        try:
            yield
        finally:
            state.context = outer

    @wrap(pallas_call, "_trace_kernel_to_jaxpr")
    def _(original: Any, *args: Any, **kwargs: Any) -> Any:
        with with_own_lines():
            return original(*args, **kwargs)

    @wrap(mpmd, "mpmd_map_tracing_context")
    @contextlib.contextmanager
    def _(original: Any, *args: Any, **kwargs: Any) -> Iterator[None]:
        with with_own_lines(), original(*args, **kwargs):
            yield


def _last_op() -> Any:
    """Returns the op that was just built."""
    point: Any = ir.InsertionPoint.current
    ops = point.block.operations
    if point.ref_operation is None:
        return ops[len(ops) - 1].operation
    return ops[[op.operation for op in ops].index(point.ref_operation) - 1].operation


def _name_allocations(scope: Any, names: Sequence[str]) -> None:
    if scope.name != "tpu.region":
        return
    ops = (op.operation for op in scope.regions[0].blocks[0].operations)
    allocations = (op for op in ops if op.name in _ALLOCATIONS)
    for name, allocation in zip(names, allocations, strict=False):
        allocation.attributes["drypod.name"] = ir.StringAttr.get(name)


def _on_core(spaces: Sequence[Any] | None) -> list[int]:
    return [
        i for i, space in enumerate(spaces or ()) if space and space.name.endswith(("VMEM", "SMEM"))
    ]


def _mesh_of(axis_context: Any) -> list[tuple[str, int]]:
    """The axes of the `shard_map` that a kernel is in, if that has several devices."""
    mesh = getattr(axis_context, "mesh", None)
    if mesh is None or mesh.size <= 1:
        return []
    return [(str(name), size) for name, size in mesh.shape.items()]


def _argument_names(jaxpr: Any) -> list[str]:
    names = jaxpr.debug_info.arg_names or ()
    if len(names) != len(jaxpr.invars):
        return []
    # An element of `*refs` is "refs[1]", which a slice would be confused with.
    return [re.sub(r"\[(.*?)\]", r".\1", name) or f"arg{i}" for i, name in enumerate(names)]


def _definition(jaxpr: Any) -> list[dict[str, object]]:
    """Stands in for the call's own stack, which JAX does not keep for a lowering that it reuses."""
    info = jaxpr.debug_info
    if not info.func_filename or not source_info_util.is_user_filename(info.func_filename):
        return []
    return [{"file": info.func_filename, "line": info.func_lineno, "function": info.func_name}]
