"""Registers a CPU client for each pod as the backend `tpu`, with devices that pose as its chips."""

import ctypes
import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.extend.backend
from jax._src import xla_bridge
from jax._src.lib import _jax, xla_client

from drypod import _library
from drypod._jax import distributed, dots, kernel_calls
from drypod._jax.patching import wrap


@dataclasses.dataclass(frozen=True)
class Job:
    """A session that XLA is connected to. Calls name it by `number`."""

    session: _library.Session
    number: int


# A dry run skips every program that has more. XLA:CPU can run none on over twice as many.
MOST_RUN_DEVICES = 1024
# Whether the script runs without data. It is set before the first client is made.
is_dry_run = False
_jobs: dict[_library.Session, Job] = {}
_jobs_by_client: dict[Any, Job] = {}
_platforms_without_pod = jax.config.values["jax_platforms"]


def job_of(client: Any) -> Job | None:
    """None unless the client is a pod's."""
    return _jobs_by_client.get(client)


def select(session: _library.Session | None) -> None:
    """Makes the session's chips JAX's default devices. With None, JAX has no pod."""
    if xla_bridge.backends_are_initialized():
        jax.extend.backend.clear_backends()
        jax.clear_caches()
    jax.config.update("jax_platforms", "tpu,cpu" if session else _platforms_without_pod)
    if session is None:
        xla_bridge._backend_factories.pop("tpu", None)
        return
    if session not in _jobs:
        _jobs[session] = Job(session, _connect_xla(session))
        if session.controllers:
            distributed.join(session)
    xla_bridge.register_backend_factory("tpu", functools.partial(_client_of, _jobs[session]))


def describe_chip(pod: Mapping[str, Any], chip: int) -> dict[str, object]:
    """The attributes of a TPU device that depend on its pod."""
    place = pod["devices"][chip]
    return {
        "platform": "tpu",
        "device_kind": pod["device_kind"],
        "num_cores": pod["num_cores"],
        "coords": list(place["coords"]),
        "core_on_chip": place["core_on_chip"],
    }


def str_of_chip(device: Any) -> str:
    coords = ",".join(map(str, device.coords))
    return f"TPU_{device.id}(process={device.process_index},({coords},{device.core_on_chip}))"


def repr_of_chip(device: Any) -> str:
    return (
        f"TpuDevice(id={device.id}, process_index={device.process_index}, "
        f"coords=({','.join(map(str, device.coords))}), core_on_chip={device.core_on_chip})"
    )


def hook() -> None:
    """jaxlib's classes cannot be subclassed, so each answers for a pod's objects by itself."""
    # XLA aborts the process when a collective waits long, as it may behind a slow kernel.
    patience = "--xla_cpu_collective_call_terminate_timeout_seconds"
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"{patience}={distributed.A_MONTH_IN_SECONDS} {flags}"

    for name in ("platform", "_raw_platform"):
        _override(_jax.Client, name, job_of, lambda *_: "tpu")
    _override(_jax.Memory, "platform", _job_of_memory, lambda *_: "tpu")
    for name in ("platform", "device_kind", "num_cores", "coords", "core_on_chip"):
        _override(jax.Device, name, _job_of_device, functools.partial(_attribute_of_chip, name))
    _override(jax.Device, "slice_index", _job_with_slices, _slice_of)

    for name, describe in {"__str__": str_of_chip, "__repr__": repr_of_chip}.items():

        @wrap(jax.Device, name)
        def _(original: Any, device: Any, describe: Any = describe) -> Any:
            return (describe if _job_of_device(device) else original)(device)

    @wrap(_jax.ArrayImpl, "platform")
    def _(original: Any, array: Any) -> Any:
        original(array)  # It refuses a deleted array.
        return next(iter(array.sharding.device_set)).platform


def _override(
    owner: type, name: str, find_job: Callable[[Any], Job | None], answer: Callable[..., object]
) -> None:
    original = vars(owner).get(name)

    def get(instance: Any) -> object:
        if job := find_job(instance):
            return answer(job, instance)
        if original is None:
            raise AttributeError(name)
        return original.__get__(instance)

    setattr(owner, name, property(get))


def _job_of_device(device: Any) -> Job | None:
    return job_of(device.client)


def _job_of_memory(memory: Any) -> Job | None:
    return _job_of_device(memory.addressable_by_devices()[0])


def _job_with_slices(device: Any) -> Job | None:
    """A slice is an island of the pod, however many machines emulate it."""
    job = _job_of_device(device)
    return (
        job
        if job and (job.session.controllers or job.session.pod["devices"][-1]["slice"])
        else None
    )


def chip_of(job: Job, device: Any) -> int:
    controllers = job.session.controllers
    return controllers.chip_of(device.process_index, device.id) if controllers else int(device.id)


def _slice_of(job: Job, device: Any) -> object:
    return job.session.pod["devices"][chip_of(job, device)]["slice"]


def _attribute_of_chip(name: str, job: Job, device: Any) -> object:
    return describe_chip(job.session.pod, chip_of(job, device))[name]


def _connect_xla(session: _library.Session) -> int:
    def capsule(address: int) -> Any:
        return jax.ffi.pycapsule(ctypes.c_void_p(address))

    target = session.connect_xla()
    if target.job == 0:
        state: Any = {"type_id": capsule(target.state_id), "type_info": capsule(target.state_info)}
        # XLA wants the type first, but JAX would hold it back until after the handlers.
        _jax.register_custom_type("drypod.call_site", state)
        stages = {"instantiate": capsule(target.instantiate), "execute": capsule(target.execute)}
        jax.ffi.register_ffi_target(kernel_calls.TARGET, stages, platform="cpu")
        jax.ffi.register_ffi_target(dots.TARGET, capsule(target.dot), platform="cpu")
    return int(target.job)


@functools.cache
def _client_of(job: Job) -> Any:
    controllers = job.session.controllers
    devices = len(controllers.own_chips if controllers else job.session.pod["devices"])
    # With fewer threads, launches that wait their turn can fill XLA's pool and hang it.
    runs_nothing = is_dry_run and devices > MOST_RUN_DEVICES
    threads = 1 if runs_nothing else 2 * devices + 1
    os.environ["PJRT_NPROC"] = str(max(threads, len(os.sched_getaffinity(0))))
    if controllers:
        client = distributed.make_client(devices)
    else:
        client = xla_client.make_cpu_client(num_devices=devices)
    del os.environ["PJRT_NPROC"]
    if runs_nothing:
        # It has threads for each device even so, and would take a minute to join them at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(client))
    _jobs_by_client[client] = job
    return client
