"""Grids, windows and the calling convention."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, like
from workloads import noise

TILE = (8, 128)
ROW_OF_TILES = pl.BlockSpec(TILE, lambda i: (i, 0))


def double(x, out):
    out[...] = 2 * x[...]


def doubled(x):
    grid = (x.shape[0] // 8,)
    return pl.pallas_call(
        double, like(x), grid=grid, in_specs=[ROW_OF_TILES], out_specs=ROW_OF_TILES
    )(x)


@pytest.mark.parametrize("semantics", ["arbitrary", "parallel"])
def test_blocks_overhang_the_array(semantics):
    x = noise((21, 300))
    block = pl.BlockSpec(TILE, lambda i, j: (i, j))
    params = pltpu.CompilerParams(dimension_semantics=(semantics, semantics))
    call = pl.pallas_call(
        double, like(x), grid=(3, 3), in_specs=[block], out_specs=block, compiler_params=params
    )
    assert_close(call(x), 2 * x)


def test_each_core_takes_half_of_the_parallel_steps():
    def kernel(out, flag):
        pl.semaphore_signal(flag)
        out[...] = jnp.full(out.shape, pl.semaphore_read(flag))
        step = 3 * pl.program_id(0) + pl.program_id(1)
        pl.when((step == 4) | (step == 8))(lambda: pl.semaphore_wait(flag, pl.semaphore_read(flag)))

    counts = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((9, *TILE), jnp.int32),
        grid=(3, 3),
        out_specs=pl.BlockSpec((None, *TILE), lambda i, j: (3 * i + j, 0, 0)),
        scratch_shapes=[pltpu.SemaphoreType.REGULAR],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel")),
    )()
    assert_close(counts[:, 0, 0], np.array([1, 2, 3, 4, 5, 1, 2, 3, 4]))


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_dynamic_grid_with_scalar_prefetch_and_aliasing(steps):
    def kernel(_, x, out):
        out[...] = x[...] + pl.num_programs(0)

    @jax.jit
    def bump(steps, order, x):
        block = pl.BlockSpec(TILE, lambda i, order: (order[i], 0))
        grid = pltpu.PrefetchScalarGridSpec(1, (steps,), [block], block)
        return pl.pallas_call(kernel, like(x), grid_spec=grid, input_output_aliases={1: 0})(
            order, x
        )

    x, order = noise((32, 128)), np.array([2, 0, 3], np.int32)
    visited = np.isin(np.arange(32) // 8, order[:steps])[:, None]
    assert_close(bump(steps, order, x), x + steps * visited)


def test_element_windows_with_padding():
    def kernel(x, out):
        out[...] = jnp.where(pl.program_id(0) > 0, x[:8], 0) + x[8:]

    x = noise((32, 128))
    window = pl.BlockSpec((pl.Element(16, (8, 0)), pl.Element(128)), lambda i: (8 * i, 0))
    call = pl.pallas_call(kernel, like(x), grid=(4,), in_specs=[window], out_specs=ROW_OF_TILES)
    assert_close(call(x), x + jnp.pad(x[:-8], ((8, 0), (0, 0))))


def test_writing_to_an_inputs_window_leaves_the_callers_array_alone():
    def kernel(x, out):
        out[...] = jnp.ones_like(out)
        pltpu.sync_copy(out, x)

    x = noise(TILE)
    jax.block_until_ready(pl.pallas_call(kernel, like(x))(x))
    assert_close(x, noise(TILE))


def test_under_vmap_scan_and_grad():
    twice = jax.custom_vjp(doubled)
    twice.defvjp(lambda x: (doubled(x), None), lambda _, g: (doubled(g),))

    def loss(x):
        return lax.scan(lambda y, _: (jax.vmap(twice)(y), None), x, length=3)[0].sum()

    x = noise((3, 16, 128))
    assert_close(jax.jit(jax.value_and_grad(loss))(x), (8 * x.sum(), jnp.full_like(x, 8)), 1e-4)


def test_interpret_mode_is_left_to_jax():
    def kernel(x, out):
        out[...] = jnp.cumsum(x[...], axis=0)  # Mosaic has no such op.

    x = noise(TILE)
    assert_close(pl.pallas_call(kernel, like(x), interpret=True)(x), jnp.cumsum(x, axis=0), 1e-6)
