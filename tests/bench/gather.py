"""Times a SparseCore's gather beside `jnp.take` on XLA:CPU, and predicts the one in JAX's guide.

drypod run --pod 7x:1 gather.py
"""

import statistics
import time

import drypod
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

WINDOW, WIDTH = 128, 128
PUBLISHED_SECONDS = 4.05e-3


def gather(table, indices, split_on):
    def move_window(table):
        return lambda window, rows: pltpu.sync_copy(table.at[window.at[0]], rows)

    def kernel(table, indices, out):
        pltpu.emit_pipeline(
            move_window(table),
            grid=(len(out) // WINDOW,),
            in_specs=[pl.BlockSpec((1, WINDOW), lambda i: (0, i))],
            out_specs=[pl.BlockSpec((WINDOW, WIDTH), lambda i: (i, 0))],
            core_axis_name=split_on,
            dimension_semantics=(pltpu.PARALLEL,),
        )(indices, out)

    mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore")
    out = jax.ShapeDtypeStruct((len(indices), WIDTH), table.dtype)
    return pl.kernel(kernel, out, mesh=mesh)(table, indices[None])


def seconds_of(fn, *args):
    start = time.perf_counter()
    fn(*args).block_until_ready()
    return time.perf_counter() - start


random = np.random.default_rng(0)
table = random.integers(0, 1000, (4096, WIDTH), np.int32)
indices = random.integers(0, len(table), 4 << 20, np.int32)
ours = jax.jit(lambda *args: gather(*args, ("core", "subcore")))
plain = jax.jit(lambda table, indices: jnp.take(table, indices, axis=0))
on_chip = jax.device_put((table, indices[: 1 << 20]))
on_cpu = jax.device_put(on_chip, jax.devices("cpu")[0])
np.testing.assert_array_equal(ours(*on_chip), plain(*on_cpu))
turns = [(seconds_of(ours, *on_chip), seconds_of(plain, *on_cpu)) for _ in range(9)]
here, there = (statistics.median(times) for times in zip(*turns, strict=True))
print(f"2^20 rows: {here * 1e3:.0f} ms, jnp.take {there * 1e3:.0f} ms: {here / there:.2f}")

# The guide's kernel splits on one axis, so both SparseCores do all of the work.
with drypod.profile() as profile:
    jax.jit(lambda *args: gather(*args, "subcore"))(table, indices).block_until_ready()
predicted = profile.prediction["total_seconds"]
print(f"2^22 rows: predicted {predicted * 1e3:.2f} ms, published {PUBLISHED_SECONDS * 1e3:.2f} ms")
