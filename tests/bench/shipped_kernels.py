"""Times the kernels that ship with JAX, at a real layer's sizes, beside plain JAX on the same pod.

    drypod run --pod v6e:1 shipped_kernels.py

The kernels take bf16. Their plain twins get float32, which XLA:CPU is fastest at.
"""

import statistics
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.pallas.ops.tpu import megablox, splash_attention
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from jax.experimental.pallas.ops.tpu.ragged_paged_attention import ragged_paged_attention
from turns import Figures, alternate, seconds_of
from workloads import Fn, noise

TOKENS, WIDTH, HEADS = 2048, 128, 4
SEQUENCES, PAGE, QUERIES_PER_HEAD = 16, 16, 8
PAGES = np.arange(SEQUENCES * TOKENS // PAGE, dtype=np.int32).reshape(SEQUENCES, -1)
LENGTHS = np.full(SEQUENCES, TOKENS, np.int32)
QUERIES = (SEQUENCES, HEADS * QUERIES_PER_HEAD, WIDTH)
# The kernel, its twin, and the shapes of their operands.
Case = tuple[Fn, Fn, list[tuple[int, ...]]]


def product(spec: str, a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.einsum(spec, a, b, precision="highest")


def splash_forward() -> Case:
    def plain(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        scores = jnp.where(jnp.tri(TOKENS, dtype=bool), product("hid,hjd->hij", q, k), -1e30)
        return product("hij,hjd->hid", jax.nn.softmax(scores), v)

    mask = splash_attention.MultiHeadMask([splash_attention.CausalMask((TOKENS, TOKENS))] * HEADS)
    sizes = splash_attention.BlockSizes(*[512] * 8)
    kernel = splash_attention.make_splash_mha_single_device(mask, block_sizes=sizes)
    return kernel, plain, [(HEADS, TOKENS, WIDTH)] * 3


def splash_backward() -> Case:
    def backward(forward: Fn) -> Fn:
        return jax.grad(lambda *qkv: jnp.sum(forward(*qkv), dtype=jnp.float32), argnums=(0, 1, 2))

    kernel, plain, shapes = splash_forward()
    return backward(kernel), backward(plain), shapes


def decode(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    """Keys and values are by sequence, token and head."""
    scores = product("shqd,sthd->shqt", q.reshape(SEQUENCES, HEADS, -1, WIDTH), k)
    return product("shqt,sthd->shqd", jax.nn.softmax(scores), v).reshape(QUERIES)


def paged_decode() -> Case:
    def gather(cache: jax.Array) -> jax.Array:
        return jnp.moveaxis(cache[:, PAGES].reshape(HEADS, SEQUENCES, TOKENS, WIDTH), 0, 2)

    return (
        lambda *qkv: paged_attention(*qkv, LENGTHS, PAGES, pages_per_compute_block=16),
        lambda q, k, v: decode(q, gather(k), gather(v)),
        [QUERIES, *[(HEADS, PAGES.size, PAGE, WIDTH)] * 2],
    )


def ragged_decode() -> Case:
    def kernel(q: jax.Array, cache: jax.Array) -> Any:
        starts, count = jnp.arange(SEQUENCES + 1), jnp.array([SEQUENCES])
        blocks = {"num_kv_pages_per_block": 16, "num_queries_per_block": 16}
        return ragged_paged_attention(q, cache, LENGTHS, PAGES, starts, count, **blocks)

    def plain(q: jax.Array, cache: jax.Array) -> jax.Array:
        both = cache[PAGES].reshape(SEQUENCES, TOKENS, 2 * HEADS, WIDTH)
        return decode(q, both[:, :, ::2], both[:, :, 1::2])

    return kernel, plain, [QUERIES, (PAGES.size, PAGE, 2 * HEADS, WIDTH)]


def grouped_product() -> Case:
    groups, rows, side = 8, 256, 2048
    return (
        lambda x, w: megablox.gmm(x, w, jnp.full(groups, rows), tiling=(rows, 1024, 1024)),
        lambda x, w: product("gik,gkj->gij", x.reshape(groups, rows, side), w).reshape(-1, side),
        [(groups * rows, side), (groups, side, side)],
    )


def warm(function: Fn, operands: list[jax.Array]) -> tuple[Callable[[], object], list[jax.Array]]:
    call = jax.jit(function)
    return lambda: jax.block_until_ready(call(*operands)), jax.tree.leaves(call(*operands))


def compare(build: Callable[[], Case]) -> float:
    kernel, plain, shapes = build()
    operands = [noise(shape, jnp.bfloat16, seed=i) / 4 for i, shape in enumerate(shapes)]
    ours, results = warm(kernel, operands)
    theirs, expected = warm(plain, [operand.astype(jnp.float32) for operand in operands])
    for result, twin in zip(results, expected, strict=True):
        assert abs(result - twin).max() < 0.03 * abs(twin).max()

    def take_turn() -> Figures:
        own, other = seconds_of(ours), seconds_of(theirs)
        return {"kernel": 1e3 * own, "plain": 1e3 * other, "ratio": own / other}

    row = alternate(take_turn, ["ratio"], seconds=20)
    print(
        f"{build.__name__:16} {row['kernel'].median:4.0f} ms, plain {row['plain'].median:4.0f} ms: "
        f"{row['ratio']}"
    )
    return row["ratio"].median


if __name__ == "__main__":
    cases = splash_forward, splash_backward, paged_decode, ragged_decode, grouped_product
    ratios = list(map(compare, cases))
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")
