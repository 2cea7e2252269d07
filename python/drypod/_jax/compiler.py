"""The one seam between a TPU's module and XLA:CPU: it is rewritten here, and then compiled."""

import functools
import inspect
import os
import re
import threading
from typing import Any

from jax._src import compiler, xla_bridge
from jax._src.lib import xla_client
from jaxlib.mlir import ir

from drypod._jax import (
    backend,
    caching,
    collectives,
    expansions,
    kernel_calls,
    launches,
    modules,
    partitioning,
    precision,
    programs,
    refusals,
    skipping,
    topology,
)
from drypod._jax.patching import wrap

# A compiler option of our own. It gives an executable that can be predicted, and must not be run.
WITHOUT_DATA = "xla_drypod_without_data"
# Ranks number their calls alike only if each compiles one module at a time.
_turn = threading.Lock()


def hook() -> None:
    caching.hook()
    signature = inspect.signature(compiler.compile_or_get_cached)

    # Above the persistent cache, so that its keys are those of rewritten modules.
    @wrap(compiler, "compile_or_get_cached")
    def _(original: Any, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(signature.bind(*args, **kwargs).arguments)
        client = arguments["backend"]
        if isinstance(client, topology.AbsentClient):
            return _compile_only(arguments)
        if job := backend.job_of(client):
            return _compile_and_load(job, original, arguments)
        return original(**arguments)


def compile_for_pod(client: Any, module: Any, devices: Any, options: Any) -> Any:
    """Of a module that JAX has not lowered. The options must have `WITHOUT_DATA`."""
    job = backend.job_of(client)
    assert job is not None
    arguments = {"backend": client, "computation": module, "executable_devices": devices}
    return _compile_and_load(job, None, arguments | {"compile_options": options})


def _compile_and_load(job: backend.Job, original: Any, arguments: dict[str, Any]) -> Any:
    devices, options = arguments["executable_devices"], arguments["compile_options"]
    flags = _flags_of(options)
    _adapt_options(options)
    has_data = WITHOUT_DATA not in flags and not skipping.skips(
        arguments["computation"], list(devices)
    )
    chips = [backend.chip_of(job, device) for device in devices]
    source = partitioning.Source(arguments["computation"], arguments["backend"], devices, options)
    program = programs.Program(source, job.session.pod, chips, flags, job.session, has_data)
    if not has_data:
        stub = program.partition()
        kernels = [call["kernel"] for call in program.partitioned.kernels]
        refusals.judge(kernels, job.session.pod, flags, job)
        return programs.attach(stub, program)

    module, kernels = _rewrite(arguments["computation"], job.number, len(devices))
    refusals.judge(kernels, job.session.pod, flags, job)
    collectives.request_routing(module, job, devices)
    arguments = arguments | {"computation": module}
    if job.session.controllers:
        with _turn:
            job.session.begin_executable(device.id for device in devices)
            executable = original(**arguments)
    else:
        executable = caching.compile_and_load(original, arguments)
    if kernels:
        launches.note_kernels(executable)
    return programs.attach(executable, program)


def _compile_only(arguments: dict[str, Any]) -> Any:
    """XLA partitions for any number of devices, and never asks whether they are distinct."""
    count, options = len(arguments["executable_devices"]), arguments["compile_options"]
    pod = arguments["backend"].pod
    # Its kernels never run, and any job can compile them.
    module, kernels = _rewrite(arguments["computation"], 0, count)
    flags = _flags_of(options)
    refusals.judge(kernels, pod, flags, backend.job_of(xla_bridge.get_backend()))
    _adapt_options(options)
    host = topology.host_device()
    devices = xla_client.DeviceList((host,) * count)
    source = partitioning.Source(arguments["computation"], host.client, devices, options)
    return programs.attach(
        host.client.compile_and_load(module, devices, options, arguments["host_callbacks"]),
        programs.Program(source, pod, [0] * count, flags, session=None, has_data=True),
    )


def _rewrite(lowered: Any, job: int, devices: int) -> tuple[Any, list[dict[str, Any]]]:
    """Also returns the module's kernels."""
    with lowered.context, ir.Location.unknown():
        module = modules.copy_of(lowered)
        expansions.expand(module)
        precision.round_products(module, devices)
        return module, kernel_calls.redirect(module, job, devices)


def _flags_of(options: Any) -> dict[str, str]:
    """An option of the one compilation overrides the environment's flag."""
    words = os.environ.get("LIBTPU_INIT_ARGS", "")
    given = [*re.findall(r"--(\w+)(?:[= ]+(?!--)(\S*))?", words), *options.env_option_overrides]
    return {name: str(value).strip("'\"") for name, value in given}


def _adapt_options(options: Any) -> None:
    """Drops the options of a TPU's compiler. Others are kept, so a misspelt one is refused."""
    options.env_option_overrides = [
        (name, value)
        for name, value in options.env_option_overrides
        if not name.startswith(("xla_", "megascale_")) or _is_cpu_option(name, value)
    ]


@functools.cache
def _is_cpu_option(name: str, value: Any) -> bool:
    try:
        topology.compile_on_host(topology.EMPTY_MODULE, [(name, value)])
    except RuntimeError:
        return False
    return True
