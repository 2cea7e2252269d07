"""What a kernel reads past the end, or during a DMA, is a fault only if the kernel uses it."""

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from faults import BUFFER, IN_SMEM, IN_VMEM, ONE_TILE, PAIR, TILE, from_hbm, on_ring, on_two_cores
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, error_of, findings_of, like, lines_of, marked_lines, verdicts
from workloads import CORE, COUNTER, DMA, IN_HBM, meet, noise, ring_offset

UNCHECKED = pltpu.CompilerParams(disable_bounds_checks=True)


def rows(shape=TILE):
    return lax.broadcasted_iota(jnp.int32, shape, 0)


def with_table(kernel, *scratch, params=None, space=IN_VMEM):
    """Runs `kernel(table, x, out, *scratch)` on a table of numbers and 16 rows."""
    call = pl.pallas_call(
        kernel, ONE_TILE, in_specs=[IN_SMEM, space], scratch_shapes=scratch, compiler_params=params
    )
    return lambda *table: call(jnp.array(table), noise((16, 128)))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float8_e4m3fn, jnp.int32])
def test_undefined_memory_reads_as_nan_or_garbage(dtype):
    def kernel(out, tile):
        out[...] = tile[...].astype(jnp.float32)

    shape = jax.ShapeDtypeStruct((32, 128), jnp.float32)
    out = pl.pallas_call(kernel, shape, scratch_shapes=[pltpu.VMEM(shape.shape, dtype)])()
    assert (np.abs(out) > 30_000).all() if dtype == jnp.int32 else np.isnan(out).all()
    assert [finding["kind"] for finding in drypod.take_findings()] == ["uninitialized-read"]


def test_a_sum_over_an_overhang_is_nan_and_the_finding_says_why():
    def kernel(x, out):
        pl.when(pl.program_id(0) == 0)(lambda: out.set(jnp.zeros(TILE)))
        out[...] += x[...]  # here

    blocks = pl.BlockSpec(TILE, lambda k: (0, k))
    out = pl.pallas_call(kernel, ONE_TILE, grid=(2,), in_specs=[blocks])(jnp.ones((8, 192)))
    np.testing.assert_array_equal(out[0], [2] * 64 + [np.nan] * 64)
    [warning] = drypod.take_findings()
    assert "overhang" in warning["hint"]
    assert marked_lines(kernel) <= lines_of(warning)


@pytest.mark.parametrize("start", [-3, 13])
@pytest.mark.parametrize("through_view", [False, True])
def test_a_load_past_either_end_keeps_the_rows_that_exist(start, through_view):
    def kernel(table, x, out):
        part = pl.ds(table[0], 8)
        loaded = x.at[part][...] if through_view else x[part]  # here
        row = table[0] + rows()
        out[...] = jnp.where((row >= -table[1]) & (row < 16 + table[1]), loaded, 0)

    padded = jnp.pad(noise((16, 128)), ((8, 8), (0, 0)))
    assert_close(with_table(kernel)(start, 0), padded[start + 8 : start + 16])
    error = error_of(with_table(kernel), start, 1)
    assert error["kind"] == "out-of-bounds"
    assert error["sites"][0]["stack"][0]["line"] in marked_lines(kernel)


SCALAR_USES = {
    "discarded": (lambda i, x, out: out.set(jnp.full(TILE, jnp.where(False, i, 1.0))), set()),
    "the address of a discarded load": (
        lambda i, x, out: out.set(jnp.where(rows() > 8, x[pl.ds(i, 8)], 0)),
        set(),
    ),
    "the address of an empty DMA": (
        lambda i, x, out: (
            pltpu.sync_copy(x.at[pl.ds(i, i * 0)], out.at[pl.ds(0, i * 0)]),
            out.set(x[:8]),
        ),
        set(),
    ),
    "stored": (lambda i, x, out: out.set(jnp.full(TILE, i, float)), {"error out-of-bounds"}),
    "the address of a load": (lambda i, x, out: out.set(x[pl.ds(i, 8)]), {"error out-of-bounds"}),
    "the address of a DMA": (
        lambda i, x, out: pltpu.sync_copy(x.at[pl.ds(i, 8)], out),
        {"error out-of-bounds"},
    ),
    "a count": (
        lambda i, x, out: (out.set(x[:8]), pl.loop(0, i)(lambda _: out.set(-out[...]))),
        {"error out-of-bounds"},
    ),
}


@pytest.mark.parametrize("use", SCALAR_USES)
def test_a_table_is_read_past_its_end(use):
    apply, expected = SCALAR_USES[use]

    def kernel(table, x, out):
        apply(table[table[0]], x, out)  # here

    findings = findings_of(with_table(kernel), 1)
    assert {f"{f['severity']} {f['kind']}" for f in findings} == expected
    for finding in findings:
        assert "reads table at index 1" in finding["sites"][0]["action"]


def test_a_discarded_overrun_is_not_blamed_for_unwritten_memory():
    def kernel(table, x, out, tile):
        out[...] = jnp.where(rows() < 4, x[pl.ds(table[0], 8)], 0) + tile[...]

    assert verdicts(with_table(kernel, BUFFER), 12) == {"warning uninitialized-read"}


def test_a_load_from_an_unwritten_address_is_an_error_once_it_is_used():
    def kernel(table, x, out, word):
        out[...] = jnp.where(table[0] > 0, x[pl.ds(word[0], 8)], 0)

    call = with_table(kernel, pltpu.SMEM((1,), jnp.int32))
    assert verdicts(call, 0) == set()
    assert error_of(call, 1)["message"] == "an undefined value decides an address"


@pytest.mark.parametrize("access", ["store", "dma from", "dma to"])
def test_without_bounds_checks_a_core_goes_on_and_each_overrun_is_an_error(access):
    def kernel(table, x, out, tile):
        for _ in range(2):
            if access == "store":
                tile[pl.ds(table[0], 8)] = jnp.ones(TILE)
            elif access == "dma from":
                pltpu.sync_copy(x.at[pl.ds(8 + table[0], 8)], tile)
            else:
                pltpu.sync_copy(x.at[:8], tile.at[pl.ds(table[0], 8)])
        out[...] = jnp.zeros(TILE)

    for params, count in ((None, 1), (UNCHECKED, 2)):
        error = error_of(with_table(kernel, BUFFER, params=params, space=IN_HBM), 4)
        assert (error["kind"], error["count"]) == ("out-of-bounds", count)


def test_without_semaphore_checks_a_leak_is_a_warning():
    def kernel(table, x, out, flag):
        pl.semaphore_signal(flag)
        out[...] = x[:8]

    params = pltpu.CompilerParams(disable_semaphore_checks=True)
    assert verdicts(with_table(kernel, COUNTER, params=params), 0) == {"warning semaphore-leak"}


def test_a_fault_in_a_later_call_raises_the_same_exception():
    call = with_table(lambda table, x, out: out.set(x[pl.ds(table[0], 8)]))
    assert [verdicts(call, start) for start in (0, 0, 12)] == [
        set(),
        set(),
        {"error out-of-bounds"},
    ]


@pytest.mark.parametrize(("kept", "verdict"), [(4, "warning race"), (5, "error race")])
def test_a_read_during_a_dma_is_followed_through_a_product(kept, verdict):
    def kernel(x, out, tile, done):
        pltpu.sync_copy(x.at[0], tile)
        copy = pltpu.async_copy(x.at[1, 4:], tile.at[4:], done)
        out[...] = jnp.where(rows() < kept, tile[...] @ jnp.ones((128, 128)), 0)
        copy.wait()

    fn, args = from_hbm(kernel, BUFFER, DMA)
    assert verdicts(fn, *args) == {verdict}


@pytest.mark.parametrize(("kept", "verdict"), [(4, "warning race"), (5, "error race")])
def test_a_read_during_a_remote_dma_is_harmless_if_it_is_selected_away(kept, verdict):
    def kernel(x, out, inbox, sent, landed):
        inbox[...] = x[...]
        meet(ring_offset(-1))
        copy = pltpu.async_remote_copy(x.at[4:], inbox.at[4:], sent, landed, ring_offset(1))
        out[...] = jnp.where(rows() < kept, 2 * inbox[...], 0)
        copy.wait()

    fn, args = on_ring(kernel, BUFFER, DMA, DMA)
    assert verdicts(fn, *args) == {verdict}


@pytest.mark.parametrize(("slot", "verdict"), [(0, "error race"), (1, "warning race")])
def test_a_refill_during_a_copy_matters_if_the_copy_is_used(slot, verdict):
    def kernel(x, out, tile, pair, done):
        pltpu.sync_copy(x.at[0], tile)
        pltpu.sync_copy(x, pair)
        copy = pltpu.async_copy(tile, pair.at[0], done)
        pltpu.sync_copy(x.at[1], tile)
        copy.wait()
        out[...] = pair[slot]

    fn, args = from_hbm(kernel, BUFFER, PAIR, DMA)
    assert verdicts(fn, *args) == {verdict}


@pytest.mark.parametrize(("shift", "verdict"), [(0, "warning race"), (8, "error race")])
def test_overlapping_dmas_are_harmless_only_if_they_take_the_same_bytes(shift, verdict):
    def kernel(x, out, done):
        first = pltpu.async_copy(x.at[:16], out.at[:16], done.at[0])
        pltpu.async_copy(x.at[pl.ds(8 + shift, 16)], out.at[8:], done.at[1]).wait()
        first.wait()

    out = jax.ShapeDtypeStruct((24, 128), jnp.float32)
    call = pl.pallas_call(kernel, out, in_specs=[IN_HBM], scratch_shapes=[DMA((2,))])
    assert verdicts(call, jnp.ones((32, 128))) == {verdict}


@pytest.mark.parametrize(("changes", "verdict"), [(False, "warning race"), (True, "error race")])
def test_the_same_bytes_may_come_through_two_buffers(changes, verdict):
    def kernel(x, out, pair, done):
        for slot in (0, 1):
            pltpu.sync_copy(x.at[0], pair.at[slot])
        if changes:
            pair[1] = jnp.maximum(pair[1], -99)
        for copy in [pltpu.async_copy(pair.at[slot], out, done.at[slot]) for slot in (0, 1)]:
            copy.wait()

    fn, args = from_hbm(kernel, PAIR, DMA((2,)))
    assert verdicts(fn, *args) == {verdict}


@pytest.mark.parametrize(("source", "verdict"), [(0, "warning race"), (1, "error race")])
def test_fetching_a_tile_again_while_it_is_read(source, verdict):
    def kernel(x, out, tile, done):
        pltpu.sync_copy(x.at[0], tile)
        copy = pltpu.async_copy(x.at[source], tile, done)
        out[...] = tile[...]
        copy.wait()

    fn, args = from_hbm(kernel, BUFFER, DMA)
    assert verdicts(fn, *args) == {verdict}


@pytest.mark.parametrize(("stride", "verdict"), [(0, "warning race"), (1, "error race")])
def test_both_cores_copy_to_one_place(stride, verdict):
    def body(x, mid, out):
        core = lax.axis_index(CORE)
        pltpu.sync_copy(x.at[core], out.at[core])
        pltpu.sync_copy(x.at[stride * core], mid.at[0])

    fn, (x,) = on_two_cores(body)
    assert verdicts(fn, jnp.ones_like(x)) == {verdict}


@pytest.mark.parametrize("target", ["own", "neighbour's"])
def test_a_negative_signal_hides_no_race(target):
    def kernel(x, out, inbox, sent, landed, other):
        for amount in (1, -1):
            pl.semaphore_signal(other, amount, device_id=ring_offset(int(target != "own")))
        inbox[...] = jnp.zeros(TILE)
        pltpu.async_remote_copy(x, inbox, sent, landed, ring_offset(1)).wait()
        out[...] = inbox[...]

    fn, args = on_ring(kernel, BUFFER, DMA, DMA, COUNTER, barrier=False)
    assert verdicts(fn, *args) == {"error race"}


def test_lowering_ones_own_semaphore_takes_the_count():
    def kernel(x, out, inbox, sent, landed, ready):
        pl.semaphore_signal(ready, 1)
        pl.semaphore_signal(ready, -1)
        inbox[...] = jnp.zeros(TILE)
        pl.semaphore_signal(ready, device_id=ring_offset(-1))
        pl.semaphore_wait(ready, 1)
        pltpu.async_remote_copy(x, inbox, sent, landed, ring_offset(1)).wait()
        out[...] = inbox[...]

    fn, args = on_ring(kernel, BUFFER, DMA, DMA, COUNTER, barrier=False)
    assert verdicts(fn, *args) == set()


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.bfloat16])
@pytest.mark.parametrize("scale", [0.3, -1.3, 2.6, 70.1])
def test_stochastic_rounding_is_unbiased(dtype, scale):
    def kernel(x, bits, out):
        out[...] = pltpu.stochastic_round(x[...], bits[...], target_dtype=dtype)

    step = float(jnp.finfo(dtype).smallest_subnormal) if dtype != jnp.bfloat16 else 1.001
    x = jnp.full((256, 128), scale * step)
    bits = jax.random.bits(jax.random.key(0), x.shape, jnp.uint32)
    out = np.asarray(pl.pallas_call(kernel, like(x.astype(dtype)))(x, bits)).astype(np.float64)
    low, high = np.unique(out)
    assert abs(out.mean() - scale * step) < 0.02 * (high - low)
