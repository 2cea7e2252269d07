"""The `tpu` backend of JAX. Every private name of JAX that we use is in this package.

The backend is a second CPU client that says it is a TPU, so JAX lowers for a TPU. `compiler`
rewrites each module for XLA:CPU just before that compiles it. Each other patch gives its reason.

Why the bridge to XLA is as it is, here and in launcher/frontends/xla:

- The handler never blocks. Devices reach independent kernels in different orders, and would
  deadlock.
- A call site is XLA's instance of the call, since JAX lowers a function once and inlines it at many
  sites. Calls in different branches of a `cond` have different sites, so they pair by
  `collective_id`.
- If some chips could fail alone, the failure waits for a checkpoint at the end of the `shard_map`.
  The other chips would otherwise wait for them in a `psum`.
- XLA's pool has two threads a device, since launches that wait their turn can fill it.
- Undefined memory is a bit pattern between kernels, since XLA copies and slices arrays without
  telling us.
- Mosaic travels as text. jaxlib's MLIR is newer than ours, and its bytecode changes more often.
- The library exports only its C interface, since its MLIR would clash with jaxlib's.
"""

import functools
import importlib.util
import os
import pathlib
import re
import warnings

import jax

OLDEST = (0, 10, 2)
NEWEST_SERIES = (0, 12)
_SUPPORTED = "drypod supports jax {}.{}.{} to {}.{}".format(*OLDEST, *NEWEST_SERIES)


def backend_has_started() -> bool:
    from jax._src import xla_bridge

    return bool(xla_bridge.backends_are_initialized())


def version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", jax.__version__)[:3]))


def hook() -> None:
    """Patches JAX, for any pod. Raises RuntimeError if this JAX cannot be patched."""
    if version() < OLDEST:
        raise RuntimeError(f"{_SUPPORTED}, and this is jax {jax.__version__}")
    if version()[:2] > NEWEST_SERIES:
        warnings.warn(f"{_SUPPORTED}; jax {jax.__version__} is untested", stacklevel=2)
    _hook_once()


@functools.cache
def _hook_once() -> None:
    try:
        from jax._src import source_info_util, traceback_util

        from drypod._jax import (
            backend,
            compiler,
            distributed,
            dots,
            launches,
            lowering,
            memory,
            profiler,
            topology,
        )

        parts = backend, compiler, distributed, dots, launches, lowering, memory, profiler, topology
        for part in parts:
            part.hook()
        # Our wrappers are no part of the user's stack.
        source_info_util.register_exclusion(os.path.dirname(__file__))
        traceback_util.register_exclusion(os.path.dirname(__file__))
    except (AttributeError, ImportError) as error:
        raise RuntimeError(f"{_SUPPORTED}, and cannot hook jax {jax.__version__}") from error


def supply_test_utilities(root: pathlib.Path) -> None:
    """If `root` is a checkout of JAX, it supplies the utilities that the package leaves out."""
    if importlib.util.find_spec("absl") is None:
        return
    import jax._src.pallas

    for package in (jax._src, jax._src.pallas):
        folder = root.joinpath(*package.__name__.split("."))
        if folder.is_dir():
            package.__path__.append(str(folder))
