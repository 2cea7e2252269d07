"""The kernels in `jax.experimental.pallas.ops.tpu`, unchanged, against plain JAX."""

import functools

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import all_gather, flash_attention, matmul, megablox
from jax.experimental.pallas.ops.tpu import ragged_paged_attention as ragged
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from jax.experimental.pallas.ops.tpu.random import philox, threefry
from kit import assert_close
from workloads import AXIS, IN_HBM, chip_mesh, noise

BF16 = jnp.bfloat16
dot = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)


def attention(q, k, v, visible=True):
    q, k, v = (x.astype(jnp.float32) for x in (q, k, v))
    return jax.nn.softmax(jnp.where(visible, q @ k.mT, -jnp.inf)) @ v


def with_gradients(fn, *args):
    result, pull_back = jax.vjp(lambda *xs: fn(*xs).astype(jnp.float32), *args)
    return result, pull_back(noise(result.shape, seed=9))


def queries_keys_values(shape):
    q, k, v = (noise(shape, BF16, seed=seed) for seed in range(3))
    return q / 8, k, v


@pytest.mark.parametrize("space", [pltpu.VMEM, pl.ANY], ids=["vmem", "hbm"])
@pytest.mark.parametrize("chips", [2, 3, 8])
def test_all_gather(chips, space):
    x = noise((16 * chips, 128), chips=chips)
    gathered = all_gather.all_gather(x, mesh=chip_mesh(chips), axis_name=AXIS, memory_space=space)
    for shard in gathered.addressable_shards:
        np.testing.assert_array_equal(shard.data, x)
    # It relies on remote DMAs finishing in order.
    for finding in drypod.take_findings():
        assert (finding["severity"], "in order" in finding["message"]) == ("warning", True)


@pytest.mark.parametrize("dtype", [BF16, jnp.float32, jnp.int8])
def test_matmul(dtype):
    x, y = ((4 * noise(shape, BF16)).astype(dtype) for shape in [(256, 512), (512, 384)])
    product = matmul.matmul(x, y, block_shape=(128, 128), out_dtype=jnp.float32)
    assert_close(product, dot(x.astype(jnp.float32), y.astype(jnp.float32)), 1e-3)


@pytest.mark.parametrize("causal", [False, True])
def test_flash_attention_forward_and_backward(causal):
    args = queries_keys_values((2, 2, 256, 128))
    flash = functools.partial(flash_attention.flash_attention, causal=causal)
    plain = functools.partial(attention, visible=np.tri(256, dtype=bool) | (not causal))
    assert_close(with_gradients(flash, *args), with_gradients(plain, *args), 6e-2)


@pytest.mark.parametrize("version", [7, 11])
def test_flash_attention_at_an_older_mosaic_version(version, monkeypatch):
    monkeypatch.setattr("jax._src.tpu_custom_call.get_ir_version", lambda *_: version)
    jax.clear_caches()
    args = queries_keys_values((1, 1, 256, 128))
    want = attention(*args, visible=np.tri(256, dtype=bool))
    assert_close(flash_attention.flash_attention(*args, causal=True), want, 2e-2)


@pytest.mark.parametrize("fused", [False, True])
def test_splash_attention_forward_and_backward(fused):
    args = queries_keys_values((2, 384, 128))
    masks = [splash.CausalMask((384, 384)), splash.LocalMask((384, 384), (100, 30), 0)]
    names = ["q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute"]
    names += [] if fused else ["q_dq", "kv_dq"]
    blocks = splash.BlockSizes(
        **{f"block_{name}": 128 for name in names}, use_fused_bwd_kernel=fused
    )
    kernel = splash.make_splash_mha_single_device(splash.MultiHeadMask(masks), block_sizes=blocks)
    plain = functools.partial(attention, visible=np.stack([mask[:, :] for mask in masks]))
    assert_close(with_gradients(kernel, *args), with_gradients(plain, *args), 6e-2)


@pytest.mark.parametrize("inline", [True, False])
@pytest.mark.parametrize("mode", [None, "kv_head", "batch"])
def test_paged_attention(mode, inline):
    lengths = np.array([1, 128, 37, 100], np.int32)
    q = noise((4, 8, 128), BF16) / 8
    k_pages, v_pages = (noise((2, 32, 16, 128), BF16, seed=seed) for seed in (1, 2))
    pages = np.random.default_rng(0).permutation(32).reshape(4, 8).astype(np.int32)
    got = paged_attention(
        *(q, k_pages, v_pages, lengths, pages),
        pages_per_compute_block=2,
        megacore_mode=mode,
        inline_seq_dim=inline,
    )
    k, v = (x[:, pages].reshape(2, 4, 128, 128).swapaxes(0, 1) for x in (k_pages, v_pages))
    visible = np.arange(128) < lengths[:, None, None, None]
    assert_close(got, attention(q.reshape(4, 2, 4, 128), k, v, visible).reshape(q.shape), 2e-2)


@pytest.mark.parametrize("dtype", [BF16, jnp.float32])
def test_ragged_paged_attention(dtype):
    q = noise((48, 8, 128), dtype) / 8
    kv_pages = noise((24, 16, 4, 128), dtype, seed=1)
    lengths, starts = np.array([100, 17, 64], np.int32), np.array([0, 30, 31, 48], np.int32)
    pages = np.random.default_rng(0).permutation(24).reshape(3, 8).astype(np.int32)
    args = [jnp.asarray(x) for x in (q, kv_pages, lengths, pages, starts, np.array([3], np.int32))]
    got = ragged.ragged_paged_attention(*args, num_kv_pages_per_block=2, num_queries_per_block=16)
    assert_close(got, ragged.ref_ragged_paged_attention(*args), 3e-2)


@pytest.mark.parametrize("sizes", [(100, 0, 28, 256), (384, 0, 0, 0)])
def test_gmm_and_tgmm(sizes):
    lhs, rhs = noise((384, 200), BF16), noise((4, 200, 136), BF16, seed=1) / 8
    groups = np.repeat(np.arange(4), sizes)

    def plain(lhs, rhs):
        return dot(lhs, rhs)[groups, np.arange(384)]

    def kernel(lhs, rhs):  # Its gradient is a transposed gmm and a tgmm.
        return megablox.gmm(lhs, rhs, jnp.array(sizes, jnp.int32))

    assert_close(with_gradients(kernel, lhs, rhs), with_gradients(plain, lhs, rhs), 0.15)


@pytest.mark.parametrize("shape", [(2, 256, 256), (100, 300)])
def test_philox(shape):
    key = jnp.array([7, 0xDEADBEEF], jnp.uint32)
    counts = jnp.arange(np.prod(shape), dtype=jnp.uint32).reshape(shape)
    zeros = jnp.zeros_like(counts)
    high, low, _, _ = philox.philox_4x32(zeros, counts, zeros, zeros, *key)
    assert_close(philox.philox_4x32_count(key, shape), high ^ low)


@pytest.mark.parametrize("shape", [(2, 256, 256), (100, 300)])
def test_threefry(shape):
    ours = jax.random.key(3, impl=threefry.plthreefry_prng_impl.name)
    assert_close(jax.random.bits(ours, shape), jax.random.bits(jax.random.key(3), shape))


@pytest.mark.parametrize("rows", [512, 203])
def test_emit_pipeline_over_two_cores(rows):
    def step(x, y, out):
        @pl.when(pl.program_id(1) == 0)
        def _():
            out[...] = jnp.zeros_like(out)

        out[...] += dot(x[...], y[...])

    def kernel(x, y, out):
        pltpu.emit_pipeline(
            step,
            grid=(pl.cdiv(rows, 128), 2),
            in_specs=[
                pl.BlockSpec((128, 128), lambda i, k: (i, k)),
                pl.BlockSpec((128, 128), lambda i, k: (k, 0)),
            ],
            out_specs=pl.BlockSpec((128, 128), lambda i, k: (i, 0)),
            core_axis=0,
            dimension_semantics=(pltpu.PARALLEL, pltpu.ARBITRARY),
        )(x, y, out)

    x, y = noise((rows, 256), BF16), noise((256, 128), BF16, seed=1)
    product = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((rows, 128), jnp.float32),
        grid=(2,),
        in_specs=[IN_HBM, IN_HBM],
        out_specs=IN_HBM,
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
    )(x, y)
    assert_close(product, dot(x, y), 1e-4)
