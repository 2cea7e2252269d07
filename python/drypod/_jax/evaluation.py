"""Runs the slices of modules on one CPU device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.lib import _jax, xla_client
from jaxlib import _hlo

from drypod._jax import topology
from drypod._xla import hlo
from drypod._xla.slices import Slice

_NAMES = {"bf": "bfloat", "c": "complex", "f": "float"}


def evaluate(cut: Slice, argument: Callable[[int], Any], partition: int = 0) -> list[Any]:
    """`argument` gives a parameter's value by its number. The results are NumPy's arrays."""
    values = [
        np.uint32(partition)
        if source is None
        else noise(source.shape, _dtype_of(source))
        if isinstance(source, hlo.Array)
        else argument(source)
        for source in cut.inputs
    ]
    results = _compile(cut.text).execute_sharded([_on_host(np.asarray(value)) for value in values])
    return [np.asarray(shards[0]) for shards in results.disassemble_into_single_device_arrays()]


def noise(shape: tuple[int, ...], dtype: Any) -> Any:
    """Always the same, so that the layers of a model are alike."""
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)


@functools.lru_cache(maxsize=64)
def _compile(text: str) -> Any:
    module = _jax.mlir.hlo_to_stablehlo(
        _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    )
    return topology.compile_on_host(module, [("xla_backend_optimization_level", 0)])


def _on_host(value: Any) -> Any:
    host = topology.host_device()
    return xla_client.batched_device_put(
        core.ShapedArray(value.shape, value.dtype),
        jax.NamedSharding(jax.sharding.Mesh([host], "host"), jax.P()),
        [value],
        [host],
        committed=True,
        enable_x64=True,
    )


def _dtype_of(array: hlo.Array) -> Any:
    """Of a float, such as "bf16" or "f8e5m2"."""
    kind = array.element[: array.element.index(str(array.bits))]
    variant = array.element.removeprefix(f"{kind}{array.bits}")
    return np.dtype(f"{_NAMES[kind]}{array.bits}{variant and '_'}{variant}")
