"""Faults that shipped in production kernels, each cut down to its cause. See docs/libraries.md."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from faults import BUFFER, IN_SMEM, ONE_TILE, PAIR, RING, TILE, from_hbm, on_ring
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import in_kernel, like, verdicts
from workloads import DMA, IN_HBM, noise, ring_offset

RACE = {"error race"}
UNDEFINED = {"warning uninitialized-read"}
pytestmark = pytest.mark.parametrize("fixed", [False, True], ids=["before", "after"])


def expect(fixed, before, fn, *args):
    assert verdicts(fn, *args) == (set() if fixed else before)


def test_a_prefetch_shares_its_semaphore_with_the_current_fetch(fixed):
    def kernel(x, out, pair, done):
        copies = [pltpu.async_copy(x.at[i], pair.at[i], done.at[i * fixed]) for i in range(2)]
        out[...] = jnp.zeros(TILE)
        for i, copy in enumerate(copies):
            copy.wait()
            out[...] += pair[i]

    fn, args = from_hbm(kernel, PAIR, DMA((2,)))
    expect(fixed, RACE, fn, *args)


def test_a_sequence_of_no_length_leaves_its_output_unwritten(fixed):
    def kernel(lengths, out):
        if fixed:
            out[...] = jnp.zeros(TILE)
        pl.when(lengths[pl.program_id(0)] > 0)(lambda: out.set(jnp.ones(TILE)))

    rows = pl.BlockSpec(TILE, lambda i: (i, 0))
    call = pl.pallas_call(kernel, jnp.zeros((16, 128)), grid=2, in_specs=[IN_SMEM], out_specs=rows)
    expect(fixed, UNDEFINED, call, jnp.array([3, 0]))


def test_a_loop_takes_another_sequences_length_and_abandons_a_prefetch(fixed):
    def kernel(x, lengths, out, pair, done):
        def fetch(i):
            return pltpu.make_async_copy(x.at[i], pair.at[i % 2], done.at[i % 2])

        fetch(0).start()

        @pl.loop(0, lengths[int(fixed)])
        def _(i):
            pl.when(i + 1 < lengths[1])(lambda: fetch(i + 1).start())
            fetch(i).wait()
            out[...] = pair[i % 2]

    specs = {"in_specs": [IN_HBM, IN_SMEM], "scratch_shapes": [PAIR, DMA((2,))]}
    call = pl.pallas_call(kernel, ONE_TILE, **specs)
    expect(fixed, {"error semaphore-leak"}, call, noise((3, *TILE)), jnp.array([1, 3]))


def test_one_neighbour_alone_opens_a_barrier(fixed):
    def kernel(x, out, sent, landed):
        barrier = pltpu.get_barrier_semaphore()
        for side in (-1, 1):
            pl.semaphore_signal(barrier, 1 if fixed else 2, device_id=ring_offset(side))
        pl.semaphore_wait(barrier, 2)
        pltpu.async_remote_copy(x, out, sent, landed, ring_offset(1)).wait()

    fn, args = on_ring(kernel, DMA, DMA)
    expect(fixed, RACE | {"warning semaphore-leak"}, fn, *args)


def test_a_barrier_with_one_neighbour_guards_a_send_to_another(fixed):
    def kernel(x, out, sent, landed):
        barrier, hops = pltpu.get_barrier_semaphore(), range(RING) if fixed else [1]
        for hop in hops:
            pl.semaphore_signal(barrier, device_id=ring_offset(hop))
        pl.semaphore_wait(barrier, len(hops))
        pltpu.async_remote_copy(x, out, sent, landed, ring_offset(2)).wait()

    fn, args = on_ring(kernel, DMA, DMA)
    expect(fixed, RACE, fn, *args)


def test_a_barrier_faces_the_wrong_way(fixed):
    def kernel(x, out, sent, landed):
        barrier = pltpu.get_barrier_semaphore()
        for _ in range(2):
            pl.semaphore_signal(barrier, device_id=ring_offset(-1 if fixed else 1))
            pl.semaphore_wait(barrier, 1)
            pltpu.async_remote_copy(x, out, sent, landed, ring_offset(1)).wait()
            out[...] += 1

    fn, args = on_ring(kernel, DMA, DMA)
    expect(fixed, RACE | {"warning race"}, fn, *args)


def test_the_last_block_of_pages_runs_past_the_page_table(fixed):
    def kernel(x, table, out, page):
        out[...] = jnp.zeros(TILE)

        @pl.loop(0, 4)
        def _(i):
            pltpu.sync_copy(x.at[table[jnp.minimum(i, 2) if fixed else i]], page)
            out[...] += jnp.where(i < 3, page[...], 0)

    call = pl.pallas_call(kernel, ONE_TILE, in_specs=[IN_HBM, IN_SMEM], scratch_shapes=[BUFFER])
    expect(fixed, {"error out-of-bounds"}, call, noise((3, *TILE)), jnp.arange(3))


@pytest.mark.parametrize("source", ["cache", "scratch"])
def test_masked_weights_do_not_hide_values_that_were_never_written(fixed, source):
    def kernel(cache, out, values):
        rows = 128 if source == "cache" else 64
        pltpu.sync_copy(cache.at[:rows], values.at[:rows])
        is_token = lax.broadcasted_iota(int, values.shape, 0) < 64
        weights = jnp.where(is_token.T[:8], 1.0, 0.0)
        out[...] = weights @ (jnp.where(is_token, values[...], 0) if fixed else values[...])

    scratch = [pltpu.VMEM((128, 128), jnp.float32)]
    call = pl.pallas_call(kernel, ONE_TILE, in_specs=[IN_HBM], scratch_shapes=scratch)
    cache = lax.empty((128, 128), jnp.float32).at[:64].set(1)
    expect(fixed, UNDEFINED, call, cache)


def test_spare_rows_of_an_aliased_output_start_empty(fixed):
    def kernel(_, out, tile):
        tile[...] = jnp.ones(TILE)
        pltpu.sync_copy(tile, out.at[:8])

    start = (jnp.zeros if fixed else lax.empty)((16, 128), jnp.float32)
    specs = {"in_specs": [IN_HBM], "out_specs": IN_HBM, "scratch_shapes": [BUFFER]}
    result = pl.pallas_call(kernel, like(start), input_output_aliases={0: 0}, **specs)(start)
    assert np.isfinite(result).all() == fixed


def test_padding_in_a_table_hides_the_end_of_a_row(fixed):
    def kernel(is_last, out):
        pl.when(is_last[pl.program_id(0)] == 1)(lambda: out.set(jnp.ones(TILE)))

    rows = jnp.array([0, 0, *[-1 if fixed else 0] * 2])
    is_last = (rows != jnp.roll(rows, -1)).astype(int)
    expect(fixed, UNDEFINED, pl.pallas_call(kernel, ONE_TILE, grid=2, in_specs=[IN_SMEM]), is_last)


def test_a_sparse_grid_skips_partial_sums_that_are_added_up_later(fixed):
    def kernel(_, part):
        part[...] = jnp.ones(TILE)

    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((3, *TILE), jnp.float32),
        grid=1,
        in_specs=[IN_HBM],
        out_specs=pl.BlockSpec((None, *TILE), lambda i: (i, 0, 0)),
        input_output_aliases={0: 0} if fixed else {},
    )
    expect(fixed, UNDEFINED, jax.jit(lambda zeros: call(zeros).sum(0)), jnp.zeros((3, *TILE)))


@pytest.mark.parametrize("guard", [0, jnp.finfo(jnp.float32).smallest_subnormal])
def test_a_row_of_zeros_is_divided_by_its_scale(fixed, guard):
    def quantize(x):
        scale = jnp.abs(x).max(1, keepdims=True) + guard
        return x * jnp.where(scale == 0, 0, 1 / scale) if fixed else x / scale

    assert np.isfinite(in_kernel(quantize, noise(TILE).at[3].set(0))).all() == fixed


@pytest.mark.drypod("v6e:1")
def test_positions_wrap_in_16_bits(fixed):
    def is_seen(first):
        positions = first.astype(jnp.int32 if fixed else jnp.int16) + 100
        return jnp.where(positions > 0, jnp.ones(first.shape, jnp.bfloat16), 0)

    assert in_kernel(is_seen, jnp.full((16, 128), 32_700)).all() == fixed


def test_an_overhang_is_masked_in_the_inputs_own_block(fixed):
    def kernel(x, out):
        row = 8 * pl.program_id(0) + lax.broadcasted_iota(int, TILE, 0)
        x[...] = jnp.where(row < 12, x[...], 0)
        out[...] = x[...]

    rows = pl.BlockSpec(TILE, lambda i: (i, 0))
    call = pl.pallas_call(kernel, jnp.zeros((16, 128)), grid=2, in_specs=[rows], out_specs=rows)
    place = (lambda x: pltpu.with_memory_space_constraint(x, pltpu.HBM)) if fixed else jnp.asarray
    expect(fixed, {"warning broken-promise"}, jax.jit(lambda x: call(place(x))), noise((12, 128)))
