"""Times a sweep of 50 block sizes of an 8192 x 28672 x 8192 matmul, with `drypod.predict`."""

import itertools
import time

import drypod
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

M, K, N = 8192, 28672, 8192


def matmul(bm, bk, bn):
    def kernel(x, y, out, total):
        @pl.when(pl.program_id(2) == 0)
        def _():
            total[...] = jnp.zeros_like(total)

        total[...] += jnp.dot(x[...], y[...], preferred_element_type=jnp.float32)

        @pl.when(pl.program_id(2) == K // bk - 1)
        def _():
            out[...] = total[...].astype(out.dtype)

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((M, N), jnp.bfloat16),
        grid=(M // bm, N // bn, K // bk),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
            pl.BlockSpec((bk, bn), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), jnp.float32)],
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=120 << 20),
    )


def main():
    drypod.install("v6e:1")
    shapes = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in ((M, K), (K, N))]
    sides = (128, 256, 512, 1024, 2048)
    start = time.monotonic()
    seconds = {
        blocks: drypod.predict(matmul(*blocks), *shapes)["device_seconds"]
        for blocks in itertools.product(sides, (128, 1024), sides)
    }
    best = min(seconds, key=seconds.get)
    print(f"{len(seconds)} block sizes in {time.monotonic() - start:.1f} s")
    print(f"the best is {best}, at {1e3 * seconds[best]:.2f} ms")


if __name__ == "__main__":
    main()
