"""A grid's own pipeline draws the races that `emit_pipeline`, whose DMAs are plain ones, does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from faults import BUFFER, TILE
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, like, verdicts
from workloads import COLLECTIVE, DMA, IN_HBM, meet, noise, ring_offset, spmd

STEPS = 6
X = np.zeros((8 * (STEPS + 4), 128), np.float32)
RACE = {"error race"}


def tiles(shift=0, **options):
    return pl.BlockSpec(TILE, lambda i: (i + shift, 0), **options)


def tile_of(array, index):
    return array.at[pl.ds(8 * index, 8)]


def both_ways(step, source, target, *scratch):
    """The verdicts on `step(x, y, *scratch)`, over one array that is aliased."""

    def by_hand(x, y, *scratch):
        windows = [spec for spec in (source, target) if spec is not IN_HBM]

        def inner(*blocks):
            blocks = iter(blocks)
            step(
                x if source is IN_HBM else next(blocks),
                y if target is IN_HBM else next(blocks),
                *scratch,
            )

        inputs = int(source is not IN_HBM)
        pltpu.emit_pipeline(
            inner, grid=(STEPS,), in_specs=windows[:inputs], out_specs=windows[inputs:]
        )(*(array for array, spec in ((x, source), (y, target)) if spec is not IN_HBM))

    shared = {"out_shape": like(X), "input_output_aliases": {0: 0}, "scratch_shapes": scratch}
    own = pl.pallas_call(step, grid=(STEPS,), in_specs=[source], out_specs=target, **shared)
    plain = pl.pallas_call(by_hand, in_specs=[IN_HBM], out_specs=IN_HBM, **shared)
    return [verdicts(own, X), verdicts(plain, X)]


@pytest.mark.parametrize(("ahead", "expected"), [(0, set()), (1, RACE), (2, RACE), (3, set())])
def test_a_step_reads_what_an_earlier_one_wrote_back(ahead, expected):
    assert both_ways(lambda x, y: y.set(x[...] + 1), tiles(), tiles(ahead)) == [expected] * 2


@pytest.mark.parametrize(("ahead", "expected"), [(0, set()), (1, RACE), (2, set())])
def test_a_step_stores_to_a_block_that_is_being_fetched(ahead, expected):
    def step(x, y, staging):
        staging[...] = x[...] + 1
        pltpu.sync_copy(staging, tile_of(y, pl.program_id(0) + ahead))

    assert both_ways(step, tiles(), IN_HBM, BUFFER) == [expected] * 2


@pytest.mark.parametrize(("behind", "expected"), [(1, RACE), (2, set())])
def test_a_step_reads_a_block_that_is_being_written_back(behind, expected):
    def step(x, y):
        pltpu.sync_copy(tile_of(x, pl.program_id(0) + 2 - behind), y)

    assert both_ways(step, IN_HBM, tiles(2)) == [expected] * 2


@pytest.mark.parametrize("buffers", [1, 2])
def test_a_dma_from_an_input_outlives_its_step(buffers):
    def step(x, y, done):
        i = pl.program_id(0)
        copy = pltpu.make_async_copy(x, tile_of(y, i), done)
        pl.when(i > 0)(copy.wait)
        copy.start()
        pl.when(i == STEPS - 1)(copy.wait)

    source = tiles(pipeline_mode=pl.Buffered(buffers))
    call = pl.pallas_call(
        step,
        like(X[: 8 * STEPS]),
        grid=(STEPS,),
        in_specs=[source],
        out_specs=IN_HBM,
        scratch_shapes=[DMA],
    )
    assert verdicts(call, X) == RACE


@pytest.mark.parametrize(("buffers", "expected"), [(1, RACE), (2, set())])
def test_an_outputs_buffer_lasts_through_the_next_step_if_there_are_two(buffers, expected):
    def step(y, copies, done):
        i = pl.program_id(0)
        y[...] = jnp.full(TILE, i, y.dtype)
        copy = pltpu.make_async_copy(y, tile_of(copies, i), done)
        pl.when(i > 0)(copy.wait)
        copy.start()
        pl.when(i == STEPS - 1)(copy.wait)

    out = like(X[: 8 * STEPS])
    specs = [tiles(pipeline_mode=pl.Buffered(buffers)), IN_HBM]
    call = pl.pallas_call(step, [out, out], grid=(STEPS,), out_specs=specs, scratch_shapes=[DMA])
    assert verdicts(call) == expected


def test_a_racing_fetch_whose_block_is_discarded_is_a_warning():
    def step(x, y):
        y[...] = jnp.where(pl.program_id(0) == 0, x[...], 1)

    assert both_ways(step, tiles(), tiles(1)) == [{"warning race"}] * 2


@pytest.mark.parametrize(("steps", "expected"), [(2, set()), (3, RACE)])
def test_a_remote_dma_may_fill_the_window_of_a_step_that_its_target_has_not_reached(
    steps, expected
):
    def step(x, y, sent, landed):
        i = pl.program_id(0)
        pl.when(i == 0)(lambda: meet(ring_offset(1)))
        pltpu.async_remote_copy(x, y, sent, landed.at[i], ring_offset(1)).wait()

    x = noise((16 * steps, 128), chips=2)
    call = pl.pallas_call(
        step,
        like(x[: 8 * steps]),
        grid=(steps,),
        in_specs=[tiles()],
        out_specs=tiles(),
        scratch_shapes=[DMA, DMA((steps,))],
        compiler_params=COLLECTIVE,
    )
    assert verdicts(spmd(call, 2), x) == expected
    if not expected:
        assert_close(spmd(call, 2)(x), np.roll(x, 8 * steps, axis=0))


def test_index_maps_run_a_step_ahead():
    def step(table, x, y):
        table[0] = pl.program_id(0) + 1
        y[...] = x[...]

    x = noise((32, 128))
    source = pl.BlockSpec(TILE, lambda i, table: (table[0], 0))
    grid = pltpu.PrefetchScalarGridSpec(1, (4,), [source], pl.BlockSpec(TILE, lambda i, _: (i, 0)))
    out = jax.jit(pl.pallas_call(step, like(x), grid_spec=grid))(jnp.zeros(1, int), x)
    assert_close(out, jnp.concatenate([x[:8], x[:24]]))
