"""The rules of the checks, beyond the seeded bugs: what must be reported, and what must not."""

import functools

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from faults import BUFFER, ONE_TILE, PAIR, TILE, from_hbm, on_ring, on_two_cores
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, error_of, like, lines_of, marked_lines
from workloads import CORE, COUNTER, DMA, IN_HBM, core_mesh, meet, noise, ring_offset


def rows():
    return lax.broadcasted_iota(jnp.int32, TILE, 0)


def fail(program):
    fn, args = program
    return error_of(fn, *args)


def warning_of(program):
    fn, args = program
    jax.block_until_ready(fn(*args))
    [warning] = drypod.take_findings()
    assert warning["severity"] == "warning"
    return warning


def half_defined(compute):
    """Applies `compute` to a tile whose first four rows are ones, and the others undefined."""

    def kernel(_, out, tile):
        tile[:4] = jnp.ones((4, 128))
        out[...] = compute(tile[...])

    return from_hbm(kernel, BUFFER)


def top(x):
    return jnp.where(rows() < 4, x, 0.0)


MASKED_AWAY = {
    "select": top,
    "arithmetic": lambda x: top(jnp.exp(x).astype(jnp.bfloat16).astype(jnp.float32)),
    "and": lambda x: ((x > 0) & (rows() < 4)).astype(jnp.float32),
    "or": lambda x: ((x > 0) | (rows() >= 4)).astype(jnp.float32),
    "slice": lambda x: jnp.concatenate([x[:4], x[:4]]),
    "row sums": lambda x: top(x.sum(1, keepdims=True)),
    "matmul rows": lambda x: top(x @ jnp.ones((128, 128))),
    "transposes": lambda x: top((x.T + 1).T),
    "roll": lambda x: jnp.where(rows() >= 4, pltpu.roll(x, 4, 0), 0.0),
    "loop": lambda x: top(lax.fori_loop(0, 3, lambda _, y: y + 1, x)),
}
LET_THROUGH = {
    "select": lambda x: jnp.where(rows() < 5, x, 0.0),
    "times zero": lambda x: x * (rows() < 4),  # NaN times zero is NaN
    "column sums": lambda x: top(x.sum(0, keepdims=True)),
    "contraction": lambda x: top(jnp.ones((8, 8)) @ x),
    "roll": lambda x: top(pltpu.roll(x, 1, 0)),
    "bitcast": lambda x: pltpu.bitcast(x, jnp.bfloat16)[1:9].astype(jnp.float32),
    "branch": lambda x: lax.cond(jnp.ones(TILE).sum() > 0, lambda: x, lambda: top(x)),
}


@pytest.mark.parametrize("name", MASKED_AWAY)
def test_undefined_values_that_are_masked_away_draw_nothing(name):
    fn, args = half_defined(MASKED_AWAY[name])
    assert np.isfinite(fn(*args)).all()
    assert drypod.take_findings() == []


@pytest.mark.parametrize("name", LET_THROUGH)
def test_undefined_values_are_followed_to_the_output(name):
    warning = warning_of(half_defined(LET_THROUGH[name]))
    assert warning["kind"] == "uninitialized-read"
    assert "tile" in warning["sites"][0]["action"]


def test_undefined_values_follow_a_remote_dma():
    def kernel(_, out, outbox, sent, landed):
        pltpu.async_remote_copy(outbox, out, sent, landed, ring_offset(1)).wait()  # here

    warning = warning_of(on_ring(kernel, BUFFER, DMA, DMA, barrier=False))
    assert marked_lines(kernel) <= lines_of(warning)


def test_a_scoped_buffer_is_undefined_each_time():
    def kernel(_, out):
        @pl.loop(0, 2)
        def _(i):
            @pl.with_scoped(BUFFER)
            def use(tile):
                pl.when(i == 0)(lambda: tile.set(jnp.ones(TILE)))
                out[...] = tile[...]  # here

            use()

    assert marked_lines(kernel) <= lines_of(warning_of(from_hbm(kernel)))


@pytest.mark.parametrize("decision", ["an address", "a branch", "a loop's count", "a count"])
def test_an_undefined_value_that_steers_the_core_is_an_error(decision):
    def kernel(x, out, word, flag):
        value = word[0]  # here
        pltpu.sync_copy(x.at[value if decision == "an address" else 0], out)
        if decision == "a branch":
            pl.when(value > 0)(lambda: out.set(-out[...]))
        if decision == "a loop's count":
            pl.loop(0, value)(lambda _: out.set(-out[...]))
        if decision == "a count":
            pl.semaphore_wait(flag, value)

    error = fail(from_hbm(kernel, pltpu.SMEM((1,), jnp.int32), COUNTER))
    assert error["message"] == f"an undefined value decides {decision}"
    assert marked_lines(kernel) <= lines_of(error)


@pytest.mark.parametrize("start", [0, 1])
def test_interleaved_accesses_race_only_if_they_share_a_byte(start):
    def kernel(x, out, wide, done):
        wide[...] = jnp.zeros_like(wide)
        copy = pltpu.async_copy(x.at[0], wide.at[:, :128], done)  # here
        out[...] = wide[:, pl.ds(128 - start, 128)]  # here
        copy.wait()

    fn, args = from_hbm(kernel, pltpu.VMEM((8, 256), jnp.float32), DMA)
    if start == 0:
        assert_close(fn(*args), np.zeros(TILE))
    else:
        assert lines_of(error_of(fn, *args)) >= marked_lines(kernel)


def test_a_masked_store_touches_only_what_it_selects():
    def kernel(x, out, done):
        copy = pltpu.async_copy(x.at[0, :4], out.at[:4], done)
        pltpu.store(out, jnp.ones(TILE), mask=rows() >= 4)
        copy.wait()

    fn, (x,) = from_hbm(kernel, DMA)
    assert_close(fn(x), x[0].at[4:].set(1))


def test_a_cycle_of_waits_is_named_and_alike_chips_are_collapsed():
    def kernel(x, out, token):
        meet(ring_offset(-1))
        pl.semaphore_wait(token, 2)
        pl.semaphore_signal(token, 2, device_id=ring_offset(1))
        out[...] = x[...]

    fn, args = on_ring(kernel, COUNTER)
    with pytest.raises(jax.errors.JaxRuntimeError) as raised:
        jax.block_until_ready(fn(*args))
    assert "chip 0 -> chip 3 -> chip 2 -> chip 1 -> chip 0" in str(raised.value)
    assert "chips 0-3 (chip=0 to chip=3) core 0: waits for 2 on token, which holds 0" in str(
        raised.value
    )
    assert len(drypod.take_findings()[0]["sites"]) == 4


@pytest.mark.parametrize("core", [2, -1])
def test_no_such_core(core):
    def body(x, mid, out, flag):
        pl.semaphore_signal(flag, core_index=core)  # here
        pltpu.sync_copy(x, out)

    error = fail(on_two_cores(body, COUNTER))
    assert (error["kind"], error["count"]) == ("bad-device", 2)
    assert marked_lines(body) <= lines_of(error)


@pytest.mark.parametrize("index", [-1, 2, 2**31 - 1])
@pytest.mark.parametrize("access", ["load", "store", "dma"])
def test_any_index_out_of_bounds_is_a_finding(access, index):
    def kernel(where, out, pair):
        if access == "load":
            out[...] = pair[where[0]]
        elif access == "store":
            pair[where[0]] = jnp.ones(TILE) + out[...]
        else:
            pltpu.sync_copy(out, pair.at[where[0]])

    in_smem = pl.BlockSpec(memory_space=pltpu.SMEM)
    call = pl.pallas_call(kernel, ONE_TILE, in_specs=[in_smem], scratch_shapes=[PAIR])
    error = error_of(call, jnp.array([index]))
    assert error["kind"] == "out-of-bounds"
    assert f"pair at index {index} of axis 0" in error["sites"][0]["action"]


def test_a_dma_that_overhangs_by_part_of_a_tile_is_out_of_bounds():
    def kernel(x, out):
        pltpu.sync_copy(x.at[pl.ds(8 * pl.program_id(0), 8)], out)

    call = pl.pallas_call(kernel, ONE_TILE, grid=(3,), in_specs=[IN_HBM])
    assert (
        "16:24 of axis 0, whose size is 20"
        in error_of(call, noise((20, 128)))["sites"][0]["action"]
    )


def test_a_bad_block_index_is_placed_at_the_index_map():
    def next_block(i):
        return i + 1, 0  # here

    x = noise((16, 128))
    call = pl.pallas_call(
        lambda x, out: out.set(x[...]),
        like(x),
        grid=(2,),
        in_specs=[pl.BlockSpec(TILE, next_block)],
        out_specs=pl.BlockSpec(TILE, lambda i: (i, 0)),
    )
    assert marked_lines(next_block) <= lines_of(error_of(call, x))


@pytest.mark.parametrize("is_used", [True, False])
def test_both_cores_may_use_an_output_as_scratch_unless_the_caller_reads_it(is_used):
    def kernel(x, out, spare):
        spare[...] = 2 * x[...]
        out[...] = spare[...]

    x, block = noise((16, 128)), pl.BlockSpec(TILE, lambda i: (i, 0))
    call = pl.pallas_call(
        kernel,
        [like(x), ONE_TILE],
        grid=(2,),
        in_specs=[block],
        out_specs=[block, pl.BlockSpec(TILE, lambda i: (0, 0))],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
    )
    if is_used:
        assert error_of(jax.jit(call), x)["kind"] == "race"
    else:
        assert_close(jax.jit(lambda x: call(x)[0])(x), 2 * x)


def test_an_aliased_input_is_fetched_while_its_block_is_written_back():
    x = noise((24, 128))
    call = pl.pallas_call(
        lambda x, out: out.set(x[...] + 1),
        like(x),
        grid=(2,),
        in_specs=[pl.BlockSpec(TILE, lambda i: (i, 0))],
        out_specs=pl.BlockSpec(TILE, lambda i: (i + 1, 0)),
        input_output_aliases={0: 0},
    )
    assert error_of(call, x)["kind"] == "race"


@pytest.mark.parametrize(
    ("scratch", "need"),
    [
        (pltpu.SMEM((300_000,), jnp.int32), "of SMEM"),
        (DMA((5000,)), "semaphores"),
        (pltpu.VMEM((200_000, 1), jnp.float32), "of VMEM"),  # each row is padded to 128 lanes
    ],
)
def test_budgets(scratch, need):
    error = fail(from_hbm(lambda x, out, _: pltpu.sync_copy(x.at[0], out), scratch))
    assert error["kind"] == "memory-exhausted"
    assert need in error["message"]


def test_a_vast_value_is_refused_before_it_takes_memory():
    def kernel(out):
        rows = jax.lax.broadcasted_iota(jnp.int32, (2**22, 128), 0)
        out[...] = jnp.sum(rows * rows, axis=0, keepdims=True)

    call = pl.pallas_call(kernel, jax.ShapeDtypeStruct((1, 128), jnp.int32))
    assert "GiB for its values" in error_of(call)["message"]


@pytest.mark.parametrize(("limit", "fits"), [(16384, True), (16383, False)])
def test_the_kernels_vmem_limit_counts_both_pipeline_buffers(limit, fits):
    x, block = noise((16, 128)), pl.BlockSpec(TILE, lambda i: (i, 0))
    call = pl.pallas_call(
        lambda x, out: out.set(x[...]),
        like(x),
        grid=(2,),
        in_specs=[block],
        out_specs=block,
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=limit),
    )
    if fits:
        assert_close(call(x), x)
    else:
        assert "vmem_limit_bytes" in error_of(call, x)["message"]


def test_scopes_that_follow_each_other_share_their_budget():
    def kernel(x, out):
        def through(big):
            pltpu.sync_copy(x.at[0], big.at[0])
            out[...] = big[0]

        for _ in range(3):
            pl.run_scoped(through, pltpu.VMEM((3_000, *TILE), jnp.float32))

    fn, (x,) = from_hbm(kernel)
    assert_close(fn(x), x[0])


def test_a_barrier_signal_that_nobody_takes_is_a_warning():
    def kernel(x, out):
        pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=ring_offset(1))  # here
        out[...] = x[...]

    warning = warning_of(on_ring(kernel))
    assert warning["kind"] == "semaphore-leak"
    assert marked_lines(kernel) <= lines_of(warning)


def test_debug_print(capfd):
    def kernel(x, out):
        pl.debug_print("step {} of {}", pl.program_id(0) - 1, pl.num_programs(0))
        pl.debug_print("plain", jnp.float32(1.5))
        pl.debug_print("rows: {}", x[:2, :2])
        out[...] = x[...]

    x = jnp.arange(1024.0).reshape(TILE)
    jax.block_until_ready(pl.pallas_call(kernel, like(x), grid=(1,))(x))
    assert capfd.readouterr().out == "step -1 of 1\nplain 1.5\nrows: \n[[0 1]\n [128 129]]\n"


def on_both_cores(body, x):
    def update(ref):
        scratch = pltpu.VMEM(x.shape, x.dtype)
        pl.core_map(core_mesh())(lambda: pl.run_scoped(functools.partial(body, ref), scratch))

    return jax.jit(pl.run_state(update))(x)


def test_cores_that_do_the_same_work_draw_a_warning():
    def fill(value, out, tile):
        tile[...] = jnp.full(tile.shape, value(), tile.dtype)
        pltpu.sync_copy(tile, out)

    x = noise((8, 128))
    assert (on_both_cores(functools.partial(fill, lambda: 3), x) == 3).all()
    [warning] = drypod.take_findings()
    assert (warning["kind"], warning["severity"]) == ("race", "warning")
    by_core = functools.partial(fill, lambda: lax.axis_index(CORE))
    assert error_of(on_both_cores, by_core, x)["kind"] == "race"


def test_cores_that_both_update_one_array_race():
    def double(out, tile):
        pltpu.sync_copy(out, tile)
        tile[...] *= 2
        pltpu.sync_copy(tile, out)

    assert error_of(on_both_cores, double, noise((8, 128)))["kind"] == "race"
