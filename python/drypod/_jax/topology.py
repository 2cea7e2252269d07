"""Devices of a pod that is not there, to compile for. They have no threads and no memory."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax._src import compiler, xla_bridge
from jax._src.lib import xla_client

from drypod import _library
from drypod._jax import backend
from drypod._jax.patching import wrap

EMPTY_MODULE = "func.func @main() { return }"


class AbsentMemory(str):
    """jaxlib compares the memories of a device that is not its own with their kinds."""

    @property
    def kind(self) -> str:
        return str(self)


class AbsentDevice:
    """Has the attributes of a TPU device. jaxlib takes any such object for one."""

    process_index = host_id = task_id = 0

    def __init__(self, client: "AbsentClient", chip: int, slice_index: int) -> None:
        self.client = client
        self.id = slice_index * len(client.pod["devices"]) + chip
        self.slice_index = slice_index
        vars(self).update(backend.describe_chip(client.pod, chip))

    def default_memory(self) -> AbsentMemory:
        return self.memory("device")

    def memory(self, kind: str) -> AbsentMemory:
        return AbsentMemory(kind)

    def addressable_memories(self) -> list[AbsentMemory]:
        return [self.memory(kind) for kind in ("device", "pinned_host", "unpinned_host")]

    def __str__(self) -> str:
        return backend.str_of_chip(self)

    def __repr__(self) -> str:
        return backend.repr_of_chip(self)


class AbsentClient:
    """Stands for both the topology and its compile-only client."""

    platform = _raw_platform = "tpu"
    platform_version = "drypod"
    runtime_type = "compile_only_runtime"

    def __init__(self, pod: Mapping[str, Any], slices: int) -> None:
        self.pod = pod
        chips = range(len(pod["devices"]))
        self._devices = [AbsentDevice(self, chip, s) for s in range(slices) for chip in chips]

    def devices(self) -> list[AbsentDevice]:
        return list(self._devices)

    _make_compile_only_devices = _get_all_devices = devices

    def device_count(self) -> int:
        return len(self._devices)

    def process_index(self) -> int:
        return 0

    def get_default_layout(self, dtype: Any, shape: Sequence[int], _: AbsentDevice) -> Any:
        host = host_device()
        return host.client.get_default_layout(dtype, shape, host)


@functools.cache
def host_device() -> Any:
    """Of a client of its own, since a script may have turned the backend `cpu` off."""
    return xla_client.make_cpu_client(num_devices=1).devices()[0]


def compile_on_host(module: Any, overrides: Sequence[tuple[str, object]]) -> Any:
    options = xla_client.CompileOptions()
    options.env_option_overrides = list(overrides)
    host = host_device()
    return host.client.compile_and_load(module, xla_client.DeviceList((host,)), options)


def hook() -> None:
    # It would load libtpu.
    @wrap(xla_bridge, "make_pjrt_tpu_topology")
    def _(_: Any, topology_name: str = "", **settings: Any) -> AbsentClient:
        return AbsentClient(_describe(topology_name), int(settings.get("num_slices") or 1))

    # XLA's assignment can hold only devices that exist, so one stands for them all.
    @wrap(compiler, "get_compile_options")
    def _(original: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(kwargs.get("backend"), AbsentClient):
            shape = kwargs["num_replicas"], kwargs["num_partitions"]
            kwargs["device_assignment"] = np.full(shape, host_device().id)
        return original(*args, **kwargs)


def _describe(topology_name: str) -> Mapping[str, Any]:
    """libtpu has other spellings than `--pod`: "tpu7x:2x2x1", "v5e=1x1", "v6e:2x4_twisted"."""
    job = backend.job_of(xla_bridge.get_backend())
    name = re.sub(r"^tpu_?|_(un)?twisted$", "", topology_name.lower()).replace("=", ":")
    if not name and job:
        return job.session.pod
    return _library.describe_pod(name, job.session.options if job else ())
