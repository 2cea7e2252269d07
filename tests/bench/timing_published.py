"""Compares the timing model with published measurements, which docs/timing.md sums up.

    python timing_published.py [--only PATTERN]

Use the Python that has drypod installed. Each pod gets a process of its own. The programs are ours,
written to do what the measured ones did.

J and Q rows are host wall times, so they are compared with the device time plus the dispatch; the
others are device times. Matmuls give their size and their blocks (m/k/n).

Five constants were fitted on the v5e rows so marked: `dispatch_seconds`, `step_cycles`,
`matrix_latency_cycles`, and the memory's `efficiency` and `latency_seconds`. `exposed_share` was
fitted on the attention row. The other TPUs borrow them, but for the 7x's memory efficiency, which
is that of the copy of 8 GiB. The marked rows of XLA's ops gave the 7x its `xla` constants, and the
v5e its `collective_seconds`. The sources are:

- J1, J2, J3: jax-ml/jax at cec06d1, docs/pallas/tpu/: matmul.ipynb, sparse.ipynb, sparsecore.md.
  The sparse matrix's blocks are another random tenth.
- Q: sqtian/PALLAS_TPU_KERNEL_MATMUL at 6e8b576, plots 4 and 5. Read off the plots, to about 1%. Two
  f32 series with larger blocks are left out: they have no bf16 twin, and their plotted rates do not
  rise with the block as all others do.
- S: marin-community/marin, pull request 6330. One layer of twenty, with the XLA ops around it. Its
  256 blocks imply blocks of 512.
- U: AI-Hypercomputer/accelerator-microbenchmarks at 7c51315, Ironwood/. Times derived from the
  rates.
- B: jax-ml/scaling-book: sharding.md at 1f004d5, jax-stuff.md at 966a767. The all-gather is given
  as "about 8 µs". The products' chip is not named, and is taken to be a v5e.
- M: marin-community/marin, issue 6736. The slope over a loop of them.
"""

import argparse
import dataclasses
import functools
import pathlib
import re
import subprocess
import sys
from collections.abc import Callable

import drypod
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import splash_attention
from workloads import noise

BF16, F32 = jnp.bfloat16, jnp.float32
SMALL, LARGE = (128, 128, 128), (512, 1024, 1024)


def matmul(size, blocks, dtype=BF16, transposed=False, relu=False):
    """Sums in a scratch block, unless the result is f32 itself."""
    bm, bk, bn = blocks
    steps = size // bk

    def kernel(x, y, out, *scratch):
        total = scratch[0] if scratch else out

        @pl.when(pl.program_id(2) == 0)
        def _():
            total[...] = jnp.zeros_like(total)

        axes = ((1,), (1 if transposed else 0,)), ((), ())
        total[...] += lax.dot_general(x[...], y[...], axes, preferred_element_type=F32)

        @pl.when((pl.program_id(2) == steps - 1) & bool(scratch))
        def _():
            out[...] = (jnp.maximum(total[...], 0) if relu else total[...]).astype(dtype)

    right = pl.BlockSpec((bk, bn), lambda i, j, k: (k, j))
    if transposed:
        right = pl.BlockSpec((bn, bk), lambda i, j, k: (j, k))
    ones = jnp.ones((size, size), dtype)
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(ones.shape, dtype),
        grid=(size // bm, size // bn, steps),
        in_specs=[pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)), right],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), F32)] if dtype == BF16 else [],
    )
    return call, (ones, ones)


def block_sparse_matmul(size=16384, side=512):
    """A tenth of the left operand's blocks exist. The result starts as an array of zeros."""
    count = size // side
    chosen = np.random.default_rng(0).permutation(count * count)[: count * count // 10]
    rows, columns = np.divmod(np.sort(chosen).astype(np.int32), count)
    last = len(rows) - 1

    def kernel(row, _, x, y, zeros, out, total):
        n = pl.program_id(1)

        @pl.when((n == 0) | (row[n] != row[jnp.maximum(n - 1, 0)]))
        def _():
            total[...] = jnp.zeros_like(total)

        total[...] += jnp.dot(x[...], y[...], preferred_element_type=F32)

        @pl.when((n == last) | (row[n] != row[jnp.minimum(n + 1, last)]))
        def _():
            out[...] = total[...].astype(BF16)

    result = pl.BlockSpec((side, side), lambda j, n, row, _: (row[n], j))
    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=2,
        grid=(count, len(rows)),
        in_specs=[
            pl.BlockSpec((None, side, side), lambda j, n, *_: (n, 0, 0)),
            pl.BlockSpec((side, side), lambda j, n, _, column: (column[n], j)),
            result,
        ],
        out_specs=result,
        scratch_shapes=[pltpu.VMEM((side, side), F32)],
    )
    dense = jnp.zeros((size, size), BF16)
    shape = jax.ShapeDtypeStruct(dense.shape, BF16)
    call = pl.pallas_call(kernel, shape, grid_spec=grid, input_output_aliases={4: 0})
    return call, (rows, columns, jnp.ones((len(rows), side, side), BF16), dense, dense)


def masked_matmul(size=16384, side=512, depth=1024):
    """Only the lower triangle is computed. A skipped step points at the next blocks to be used."""
    count, steps = size // side, size // depth

    def kernel(x, y, mask, out, total):
        i, j, k = map(pl.program_id, range(3))

        @pl.when(k == 0)
        def _():
            out[...] = jnp.zeros_like(out)
            total[...] = jnp.zeros_like(total)

        @pl.when(j <= i)
        def _():
            total[...] += jnp.dot(x[...], y[...], preferred_element_type=F32)

            @pl.when(k == steps - 1)
            def _():
                out[...] = (mask[...] * total[...]).astype(BF16)

    def left(i, j, k):
        return jnp.where(j <= i, i, i + 1), jnp.where(j <= i, k, 0)

    def right(i, j, k):
        return jnp.where(j <= i, k, 0), jnp.where(j <= i, j, 0)

    ones = jnp.ones((size, size), BF16)
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(ones.shape, BF16),
        grid=(count, count, steps),
        in_specs=[
            pl.BlockSpec((side, depth), left),
            pl.BlockSpec((depth, side), right),
            pl.BlockSpec((None, side, side), lambda i, j, k: (jnp.where(i == j, 1, 0), 0, 0)),
        ],
        out_specs=pl.BlockSpec((side, side), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((side, side), F32)],
    )
    return call, (ones, ones, jnp.ones((2, side, side), jnp.int32))


def causal_splash_attention(heads=8, length=8192, block=512):
    masks = splash_attention.MultiHeadMask([splash_attention.CausalMask((length, length))] * heads)
    sizes = splash_attention.BlockSizes(block_q=block, block_kv=block, block_kv_compute=block)
    call = splash_attention.make_splash_mha(masks, block_sizes=sizes, head_shards=1, q_seq_shards=1)
    return jax.jit(call), (noise((heads, length, 128), BF16),) * 3


def add_one():
    def kernel(x, out):
        out[...] = x[...] + 1

    zeros = jnp.zeros((4096, 128), jnp.int32)
    return pl.pallas_call(kernel, jax.ShapeDtypeStruct(zeros.shape, zeros.dtype)), (zeros,)


def xla_matmul(size):
    return jnp.matmul, (jax.ShapeDtypeStruct((size, size), BF16),) * 2


def xla_copy(size):
    return jnp.copy, (jax.ShapeDtypeStruct((size // 2,), BF16),)


def xla_take():
    table = jax.ShapeDtypeStruct((4096, 128), jnp.int32)
    return functools.partial(jnp.take, axis=0), (table, jax.ShapeDtypeStruct((1 << 22,), jnp.int32))


def xla_collective(function, grid, shard, dtype=F32):
    """It goes along the second axis of a grid of the devices."""
    mesh = jax.sharding.Mesh(grid(np.array(jax.devices())), ("x", "y"))
    spec = jax.P(("x", "y"))
    call = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec)
    shape = (mesh.size * shard[0], *shard[1:])
    return call, (jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh, spec)),)


def xla_swap(size):
    """Two neighbours exchange an array."""
    swap = functools.partial(lax.ppermute, axis_name="y", perm=[(0, 1), (1, 0)])
    return xla_collective(swap, lambda devices: devices.reshape(-1, 2), (size // 512, 128))


def xla_all_gather(shard, dtype=F32):
    """Each group has one device of each of four neighbouring chips."""

    def grid(devices):
        dies = 1 + max(device.core_on_chip for device in devices)
        return devices.reshape(-1, dies).T.reshape(-1, 4)

    gather = functools.partial(lax.all_gather, axis_name="y", tiled=True)
    return xla_collective(gather, grid, shard, dtype)


def xla_sharded_product(contracted_axis):
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 4), ("x", "y"))

    def array(shape, *axes):
        return jax.ShapeDtypeStruct(
            shape, jnp.int32, sharding=jax.NamedSharding(mesh, jax.P(*axes))
        )

    product = jax.jit(jnp.matmul, out_shardings=jax.NamedSharding(mesh, jax.P("x", "y")))
    return product, (array((1024, 2048), "x", contracted_axis), array((2048, 8192), None, "y"))


@dataclasses.dataclass(frozen=True)
class Row:
    source: str
    name: str
    build: Callable
    microseconds: float
    is_fitted: bool = False
    pod: str = "v5e:1"
    figure: str = "total_seconds"  # or the device's alone


def matmul_row(source, size, blocks, microseconds, is_fitted=False, **kind):
    words = [f"{size}³", "/".join(map(str, blocks)), "f32" if "dtype" in kind else "bf16"]
    name = ", ".join(words + [word for word in kind if word != "dtype"])
    return Row(
        source, name, functools.partial(matmul, size, blocks, **kind), microseconds, is_fitted
    )


def plotted_row(size, side, teraflops, **kind):
    return matmul_row("Q", size, (side,) * 3, 2e-6 * size**3 / teraflops, size == 8192, **kind)


def device_row(source, name, pod, build, microseconds, is_fitted=False):
    return Row(source, name, build, microseconds, is_fitted, pod, "device_seconds")


ROWS = [
    matmul_row("J1", 1024, SMALL, 297.666, True),
    matmul_row("J1", 4096, SMALL, 11771.515),
    matmul_row("J1", 8192, SMALL, 91835.771, True),
    matmul_row("J1", 1024, LARGE, 127.087, True),
    matmul_row("J1", 4096, LARGE, 889.088),
    matmul_row("J1", 8192, LARGE, 6099.434, True),
    matmul_row("J1", 1024, SMALL, 302.937, transposed=True),
    matmul_row("J1", 4096, SMALL, 12017.967, transposed=True),
    matmul_row("J1", 8192, SMALL, 95009.200, transposed=True),
    matmul_row("J1", 1024, LARGE, 121.315, transposed=True),
    matmul_row("J1", 4096, LARGE, 879.062, transposed=True),
    matmul_row("J1", 8192, LARGE, 6107.717, transposed=True),
    matmul_row("J1", 1024, SMALL, 301.035, relu=True),
    matmul_row("J1", 4096, SMALL, 11807.117, relu=True),
    matmul_row("J1", 8192, SMALL, 91818.611, relu=True),
    matmul_row("J1", 1024, LARGE, 126.225, relu=True),
    matmul_row("J1", 4096, LARGE, 896.633, relu=True),
    matmul_row("J1", 8192, LARGE, 6130.606, relu=True),
    Row("J2", "Block-sparse matmul, 16384³", block_sparse_matmul, 8136),
    Row("J2", "Matmul with a triangular mask, 16384³", masked_matmul, 28648),
    Row("J3", "Add one to i32[4096, 128]", add_one, 113, pod="7x:1"),
    *(plotted_row(n, 256, rate) for n, rate in {2048: 40.7, 4096: 55.0, 8192: 54.9}.items()),
    *(plotted_row(n, 512, rate) for n, rate in {2048: 73.5, 4096: 130.3, 8192: 144.6}.items()),
    *(plotted_row(n, 128, rate, dtype=F32) for n, rate in {4096: 10.6, 8192: 10.3}.items()),
    *(plotted_row(n, 256, rate, dtype=F32) for n, rate in {4096: 41.2, 8192: 40.6}.items()),
    *(plotted_row(n, 512, rate, dtype=F32) for n, rate in {4096: 83.8, 8192: 92.0}.items()),
    device_row(
        "S", "Causal splash attention, 8 x 8192 x 128", "v5p:4", causal_splash_attention, 778, True
    ),
    Row("J1", "XLA's matmul, 1024³", lambda: xla_matmul(1024), 119.430),
    Row("J3", "XLA's gather of 4,194,304 rows", xla_take, 18_100, True, "7x:1"),
    *(
        device_row(
            "U",
            f"XLA's matmul, {n}³",
            "7x:1",
            lambda n=n: xla_matmul(n),
            2e-6 * n**3 / rate,
            n in (128, 16384, 32768),
        )
        for n, rate in {128: 2.590, 256: 18.286, 1024: 349.73, 16384: 950.13, 32768: 956.38}.items()
    ),
    *(
        device_row(
            "U", f"XLA's copy of {n} MiB", "7x:1", lambda n=n: xla_copy(n << 20), time, n == 8192
        )
        for n, time in {2: 3.041, 8: 7.469, 32: 22.297, 1024: 671.42, 8192: 5351.2}.items()
    ),
    *(
        device_row(
            "U",
            f"XLA's all-gather of {n // 64} MiB, in {shape}",
            f"7x:{shape}",
            lambda n=n: xla_all_gather((n, 8, 128)),
            time,
            shape == "2x2x1",
        )
        for shape, times in {
            "2x2x1": (21.92, 155.44, 2252.34),
            "2x2x2": (22.62, 155.26, 2252.49),
        }.items()
        for n, time in zip((64, 1024, 16384), times, strict=True)
    ),
    device_row(
        "B",
        "XLA's all-gather of 128 KiB on 4",
        "v5e:4x1",
        lambda: xla_all_gather((64, 256), BF16),
        8,
        True,
    ),
    *(
        device_row(
            "B",
            f"XLA's i32 product on 2x4{words}",
            "v5e:4x2",
            lambda axis=axis: xla_sharded_product(axis),
            time,
        )
        for words, axis, time in (("", None, 224), (", after an all-gather", "y", 311))
    ),
    *(
        device_row("M", f"XLA's ppermute of {n} MiB", pod, lambda n=n: xla_swap(n << 20), time)
        for pod, times in {"v5p:4": (16.94, 781.98), "v6e:8": (17.45, 776.34)}.items()
        for n, time in zip((1, 64), times, strict=True)
    ),
]


def compare(row: Row) -> str:
    call, arguments = row.build()
    predicted = 1e6 * drypod.predict(call, *arguments)[row.figure]
    cells = [row.source, row.pod.split(":")[0], row.name, f"{row.microseconds:,.1f}"]
    cells += [f"{predicted:,.1f}", f"{predicted / row.microseconds - 1:+.1%}"]
    return f"| {' | '.join(cells)} | {'fitted' if row.is_fitted else ''} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose names match this")
    parser.add_argument("--pod", help=argparse.SUPPRESS)
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.only, row.name)]
    if options.pod:
        drypod.install(options.pod, checks="off")
        for row in rows:
            if row.pod == options.pod:
                print(compare(row), flush=True)
        return
    for pod in dict.fromkeys(row.pod for row in rows):
        command = [sys.executable, pathlib.Path(__file__), "--pod", pod, "--only", options.only]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
