"""Skips the launches that have kernels or large arrays, and gives zeros for their results.

Small launches still run, since their values may steer the script. Zeros are pages that nothing has
touched, so a large array takes none of the machine's memory.
"""

import math
import mmap
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.interpreters import pxla

from drypod._jax import backend, launches
from drypod._jax.patching import wrap

_MOST_ELEMENTS = 1 << 20
_has_skipped = False


def has_skipped() -> bool:
    return _has_skipped


def hook() -> None:
    # Launches on the fast path would not be seen.
    setattr(pxla, "MeshExecutableFastpathData", lambda *_: None)  # noqa: B010

    @wrap(pxla.ExecuteReplicated, "__call__")
    def _(original: Any, launch: Any, *arguments: Any) -> Any:
        global _has_skipped
        results = launch.out_handler
        is_large = any(
            getattr(a, "size", 0) > _MOST_ELEMENTS for a in (*arguments, *results.out_avals)
        )
        if not backend.job_of(launch.backend) or not (
            is_large or launches.has_kernels(launch.xla_executable)
        ):
            return original(launch, *arguments)
        _has_skipped = True
        zeros = list(map(_zeros, results.out_avals, results.out_shardings))
        # The results that only update a `Ref` are not the caller's.
        updates = launch.mut.out_mut if launch.mut else [None] * len(zeros)
        return [array for array, ref in zip(zeros, updates, strict=True) if ref is None]


def _zeros(aval: Any, sharding: Any) -> Any:
    if aval is core.abstract_token:
        return jax.lax.create_token()
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, aval.dtype)
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        words = core.physical_aval(aval)
        keys = jax.random.wrap_key_data(
            jax.device_put(np.zeros(words.shape, words.dtype)), impl=aval.dtype._impl
        )
        return jax.device_put(keys, sharding)
    shape = sharding.shard_shape(aval.shape)
    size = math.prod(shape)
    pages = mmap.mmap(-1, size * aval.dtype.itemsize + 1, mmap.MAP_PRIVATE)
    shard = np.frombuffer(pages, aval.dtype, size).reshape(shape)
    return jax.make_array_from_callback(aval.shape, sharding, lambda _: shard)
