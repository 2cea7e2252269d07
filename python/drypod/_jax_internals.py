"""Hooks drypod into JAX. Every private name of JAX that we use is in this module."""

import contextlib
import contextvars
import ctypes
import functools
import importlib.util
import inspect
import os
import pathlib
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax

from drypod import _controllers, _custom_call, _library

OLDEST = (0, 10, 2)
NEWEST_SERIES = (0, 12)
_SUPPORTED = "drypod supports jax {}.{}.{} to {}.{}".format(*OLDEST, *NEWEST_SERIES)
_A_MONTH_IN_SECONDS = 30 * 24 * 3600

# The jaxpr of the kernel that is being lowered.
_kernel_jaxpr: contextvars.ContextVar[Any] = contextvars.ContextVar("kernel_jaxpr", default=None)


def backend_has_started() -> bool:
    from jax._src import xla_bridge

    return bool(xla_bridge.backends_are_initialized())


def check_usable() -> None:
    """Raises RuntimeError if this JAX cannot be connected."""
    version = tuple(map(int, re.findall(r"\d+", jax.__version__)[:3]))
    if version < OLDEST:
        raise RuntimeError(f"{_SUPPORTED}, and this is jax {jax.__version__}")
    if version[:2] > NEWEST_SERIES:
        warnings.warn(f"{_SUPPORTED}; jax {jax.__version__} is untested", stacklevel=2)
    if backend_has_started():
        raise RuntimeError("call drypod.install before JAX starts its backend")


def connect(session: _library.Session) -> None:
    """Makes JAX's CPU devices pose as the pod's, and sends their kernels to the session."""
    controllers = session.controllers
    try:
        _configure_backend(len(controllers.own_chips if controllers else session.pod["devices"]))
        _register_target(session.connect_xla())
        if controllers:
            _join_processes(controllers)
            _announce_compilations(session)
        _disguise_devices(session.pod, controllers)
        _lower_kernels_for_tpu()
        _redirect_custom_calls()
        _honour_bfloat16_precision()
        _keep_source_information()
        _raise_refusals_as_mosaic_does()
    except (AttributeError, ImportError) as error:
        raise RuntimeError(f"{_SUPPORTED}, and cannot hook jax {jax.__version__}") from error


def connect_test_utilities(root: pathlib.Path) -> None:
    """Shows JAX's test utilities a TPU. If `root` is a checkout of JAX, it supplies those that the
    installed package leaves out."""
    if importlib.util.find_spec("absl") is None:
        return
    import jax._src.pallas
    import jax._src.test_util

    jax.config.update("jax_test_dut", "tpu")
    for package in (jax._src, jax._src.pallas):
        folder = root.joinpath(*package.__name__.split("."))
        if folder.is_dir():
            package.__path__.append(str(folder))


@contextlib.contextmanager
def numerics_for(test_case: object) -> Iterator[None]:
    """A test that JAX's utilities show a TPU has tolerances for a TPU's default precision."""
    utilities = sys.modules.get("jax._src.test_util")
    is_shown_tpu = utilities is not None and isinstance(test_case, utilities.JaxTestCase)
    with contextlib.ExitStack() as settings:
        if is_shown_tpu and jax.config.values["jax_default_matmul_precision"] is None:
            settings.enter_context(jax.default_matmul_precision("bfloat16"))
        yield


def _wrap(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function by the decorated one, which gets the original as its first argument."""
    original = getattr(owner, name)

    def replace(wrapper: Callable[..., Any]) -> None:
        setattr(owner, name, functools.wraps(original)(functools.partial(wrapper, original)))

    return replace


def _configure_backend(devices: int) -> None:
    settings = {"jax_platforms": "cpu", "jax_num_cpu_devices": devices}
    if "jax_mosaic_unzip_debug_locations" in _all_settings():
        settings["jax_mosaic_unzip_debug_locations"] = False
    for name, value in settings.items():
        jax.config.update(name, value)
    # With fewer threads, launches that wait their turn can fill XLA's pool and hang it.
    os.environ["PJRT_NPROC"] = str(max(2 * devices + 1, len(os.sched_getaffinity(0))))
    # XLA aborts the process when a collective waits long, as it may behind a slow kernel.
    patience = f"--xla_cpu_collective_call_terminate_timeout_seconds={_A_MONTH_IN_SECONDS}"
    os.environ["XLA_FLAGS"] = f"{patience} {os.environ.get('XLA_FLAGS', '')}"


def _all_settings() -> Mapping[str, object]:
    import jax._src.tpu_custom_call  # Declares Mosaic's settings.

    return dict(jax.config.values)


def _register_target(target: _library.XlaTarget) -> None:
    from jax._src.lib import _jax

    def capsule(address: int) -> Any:
        return jax.ffi.pycapsule(ctypes.c_void_p(address))

    state: Any = {"type_id": capsule(target.state_id), "type_info": capsule(target.state_info)}
    # XLA wants the type first, but JAX would hold it back until after the handlers.
    _jax.register_custom_type("drypod.call_site", state)
    stages = {"instantiate": capsule(target.instantiate), "execute": capsule(target.execute)}
    jax.ffi.register_ffi_target(_custom_call.TARGET, stages, platform="cpu")


def _join_processes(controllers: _controllers.Controllers) -> None:
    from jax._src.lib import _jax

    host, port = controllers.address.rsplit(":", 1)
    # gRPC would otherwise ask a web proxy for the first rank.
    unproxied = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    os.environ["no_grpc_proxy"] = f"{unproxied},{host}" if unproxied else host  # noqa: SIM112
    jax.config.update("jax_check_proxy_envs", False)
    # That service takes SIGTERM for itself.
    jax.config.update("jax_enable_preemption_service", False)
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    if controllers.is_on_loopback:
        _wrap(_jax, "make_gloo_tcp_collectives")(
            lambda original, **options: original(**options | {"hostname": host})
        )
    jax.distributed.initialize(
        controllers.address,
        num_processes=len(controllers.chips),
        process_id=controllers.index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"{host if controllers.is_on_loopback else '[::]'}:{port}",
        # drypod has heartbeats of its own, and JAX's would abort the process.
        heartbeat_timeout_seconds=_A_MONTH_IN_SECONDS,
    )
    # A pod is one slice, however many machines emulate it.
    setattr(jax.Device, "slice_index", property(lambda _: 0))  # noqa: B010


def _announce_compilations(session: _library.Session) -> None:
    from jax._src import compiler

    turn = threading.Lock()

    @_wrap(compiler, "compile_or_get_cached")
    def _(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        devices = inspect.signature(original).bind(*args, **kwargs).arguments["executable_devices"]
        with turn:
            session.begin_executable(_controllers.name_device_set(d.id for d in devices))
            return original(*args, **kwargs)


def _disguise_devices(pod: Mapping[str, Any], controllers: _controllers.Controllers | None) -> None:
    def chip(device: Any) -> Any:
        number = controllers.chip_of(device.process_index, device.id) if controllers else device.id
        return pod["devices"][number]

    properties: dict[str, Callable[[Any], object]] = {
        "platform": lambda _: "tpu",
        "device_kind": lambda _: pod["device_kind"],
        "num_cores": lambda _: pod["num_cores"],
        "coords": lambda device: list(chip(device)["coords"]),
        "core_on_chip": lambda device: chip(device)["core_on_chip"],
    }
    for name, getter in properties.items():
        setattr(jax.Device, name, property(getter))

    def describe(form: str) -> Callable[[Any], str]:
        return lambda device: form.format(device, ",".join(map(str, device.coords)))

    forms = {
        "__str__": "TPU_{0.id}(process={0.process_index},({1},{0.core_on_chip}))",
        "__repr__": "TpuDevice(id={0.id}, process_index={0.process_index}, coords=({1}), "
        "core_on_chip={0.core_on_chip})",
    }
    for name, form in forms.items():
        setattr(jax.Device, name, describe(form))
    _wrap(jax, "default_backend")(lambda _: "tpu")

    def on_cpu(original: Callable[..., Any], *args: object, **kwargs: object) -> Any:
        def swap(value: object) -> object:
            return "cpu" if value == "tpu" else value

        return original(*map(swap, args), **{key: swap(value) for key, value in kwargs.items()})

    for name in ("devices", "local_devices", "device_count", "local_device_count"):
        _wrap(jax, name)(on_cpu)

    # There is no cluster to discover: one process drives the whole pod, or all have joined.
    @_wrap(jax.distributed, "initialize")
    def _(original: Callable[..., Any], *args: object, **kwargs: object) -> None:
        if not controllers and (args or kwargs.get("coordinator_address")):
            original(*args, **kwargs)


def _lower_kernels_for_tpu() -> None:
    from jax._src.interpreters import mlir
    from jax._src.pallas import mpmd, pallas_call
    from jax._src.pallas.mosaic import pallas_call_registration

    def lower(rule: Callable[..., Any], jaxpr: Any, /, *args: Any, **params: Any) -> Any:
        token = _kernel_jaxpr.set(jaxpr)
        try:
            return rule(*args, **params)
        finally:
            _kernel_jaxpr.reset(token)

    def lower_pallas_call(*args: Any, **params: Any) -> Any:
        if params["interpret"]:
            return pallas_call._pallas_call_lowering(*args, **params)
        rule = pallas_call_registration.pallas_call_tpu_lowering_rule
        return lower(rule, params["jaxpr"], *args, **params)

    def lower_mpmd_map(*args: Any, **params: Any) -> Any:
        if params["interpret"]:
            return mpmd._mpmd_map_fallback_lowering(*args, **params)
        return lower(mpmd._mpmd_map_tpu_lowering, params["jaxprs"][0], *args, **params)

    mlir.register_lowering(pallas_call.pallas_call_p, lower_pallas_call, platform="cpu")
    mlir.register_lowering(mpmd.mpmd_map_p, lower_mpmd_map, platform="cpu")

    @_wrap(mlir, "lower_jaxpr_to_module")
    def _(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        _custom_call.coordinate(result.module)
        return result


def _honour_bfloat16_precision() -> None:
    """A product outside a kernel gets that precision if it asks. XLA:CPU would ignore it."""
    from jax._src.interpreters import mlir
    from jax._src.lax import lax

    def lower(ctx: Any, *operands: Any, **params: Any) -> Any:
        types = {aval.dtype.name for aval in ctx.avals_in}
        if params["precision"] != (lax.Precision.DEFAULT,) * 2 or types - {"float32", "bfloat16"}:
            return lax._dot_general_lower(ctx, *operands, platform="cpu", **params)
        # A matrix unit's sums are closer to exact than XLA:CPU's in f32.
        *wide_in, wide_out = (a.update(dtype="float64") for a in (*ctx.avals_in, *ctx.avals_out))
        factors = [
            mlir.convert_hlo(ctx, _custom_call.round_to_bfloat16(value), aval, wide)
            for value, aval, wide in zip(operands, ctx.avals_in, wide_in, strict=True)
        ]
        wide_ctx = ctx.replace(avals_in=wide_in, avals_out=[wide_out])
        [sums] = lax._dot_general_lower(wide_ctx, *factors, platform="cpu", **params)
        return [mlir.convert_hlo(ctx, sums, wide_out, ctx.avals_out[0])]

    mlir.register_lowering(lax.dot_general_p, lower, platform="cpu")


def _redirect_custom_calls() -> None:
    from jax._src import core, sharding_impls, tpu_custom_call
    from jax._src.interpreters import mlir

    @_wrap(tpu_custom_call, "_tpu_custom_call_lowering")
    def _(
        original: Callable[..., Any], ctx: Any, *operands: Any, config: Any, **params: Any
    ) -> Any:
        if "cpu" not in (ctx.platforms or ctx.module_context.platforms):
            return original(ctx, *operands, config=config, **params)
        axes = ctx.module_context.axis_context
        is_manual = isinstance(axes, sharding_impls.SPMDAxisContext)
        avals = (*ctx.avals_in, core.ShapedArray((), jax.numpy.uint32))
        results = original(
            ctx.replace(avals_in=avals),
            *operands,
            _custom_call.partition_id(),
            config=config,
            **params,
        )
        call = _custom_call.last_op()
        kernel = _describe_kernel(_custom_call.mosaic_module(call), config, params)
        _custom_call.redirect(call, kernel, axes.mesh.size if is_manual else 1)
        return results

    mlir.register_lowering(
        tpu_custom_call.tpu_custom_call_p,
        tpu_custom_call._tpu_custom_call_lowering,
        platform="cpu",
    )


def _describe_kernel(module: bytes, config: Any, params: Mapping[str, Any]) -> _custom_call.Kernel:
    def on_core(spaces: Sequence[Any] | None) -> set[int]:
        return {i for i, s in enumerate(spaces or ()) if s and s.name in ("VMEM", "SMEM")}

    jaxpr = _kernel_jaxpr.get()
    return _custom_call.Kernel(
        module=_as_text(module),
        operands_on_core=on_core(config.input_memory_spaces),
        results_on_core=on_core(config.output_memory_spaces),
        fields={
            "name": params["kernel_name"] or "kernel",
            "aliases": dict(params["input_output_aliases"]),
            "has_communication": config.has_communication,
            "collective_id": config.collective_id,
            "skip_device_barrier": config.skip_device_barrier,
            "vmem_limit_bytes": config.vmem_limit_bytes,
            "argument_names": _argument_names(jaxpr) if jaxpr is not None else [],
            "call_stack": _definition(jaxpr) if jaxpr is not None else [],
        },
    )


def _argument_names(jaxpr: Any) -> list[str]:
    names = jaxpr.debug_info.arg_names or ()
    if len(names) != len(jaxpr.invars):
        return []
    # An element of `*refs` is "refs[1]", which a slice would be confused with.
    return [re.sub(r"\[(.*?)\]", r".\1", name) or f"arg{i}" for i, name in enumerate(names)]


def _definition(jaxpr: Any) -> list[dict[str, object]]:
    """Stands in for the call's own stack, which JAX does not keep for a lowering that it reuses."""
    from jax._src import source_info_util

    info = jaxpr.debug_info
    if not info.func_filename or not source_info_util.is_user_filename(info.func_filename):
        return []
    return [{"file": info.func_filename, "line": info.func_lineno}]


def _as_text(module: bytes) -> str:
    """jaxlib's MLIR is newer than ours, and its text changes less than its bytecode."""
    from jax._src.lib import tpu
    from jaxlib.mlir import ir

    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        tpu.register_dialect(context)
        operation = ir.Module.parse(module).operation
        return str(operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def _raise_refusals_as_mosaic_does() -> None:
    from jax._src import compiler
    from jax._src.pallas.mosaic import error_handling

    def convert(error: Exception) -> Exception | None:
        is_refusal = _library.MOSAIC_REFUSAL_CODE in str(error)
        return error_handling.MosaicError(str(error)) if is_refusal else None

    compiler.register_xla_runtime_error_handler(convert)


def _keep_source_information() -> None:
    from jax._src.pallas.mosaic import lowering
    from jaxlib.mlir import ir

    # Pallas lowers a primitive once and inlines that wherever it recurs. Without this, each copy
    # would also name the line of the first.
    @_wrap(lowering, "_emit_pallas_lowering_rule_as_fun")
    def _(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with ir.Location.unknown():
            return original(*args, **kwargs)

    def name_allocations(rule: Callable[..., Any], *args: Any, jaxpr: Any, **params: Any) -> Any:
        results = rule(*args, jaxpr=jaxpr, **params)
        _custom_call.name_allocations(_custom_call.last_op(), _argument_names(jaxpr))
        return results

    for rules in lowering.lowering_rules.values():
        for primitive, rule in rules.items():
            if primitive.name == "run_scoped":
                rules[primitive] = functools.partial(name_allocations, rule)
