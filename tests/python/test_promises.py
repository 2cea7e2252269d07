"""A kernel is held to what it tells the compiler."""

import jax
import jax.numpy as jnp
import pytest
from faults import BUFFER, IN_SMEM, IN_VMEM, ONE_TILE, TILE, from_hbm, on_ring
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, error_of, like, lines_of, marked_lines, needs, verdicts
from workloads import COUNTER, DMA, IN_HBM, meet, noise, ring_offset

BROKEN = {"error broken-promise"}
ROWS = pl.BlockSpec(TILE, lambda i: (i, 0))


def semantics(*kinds):
    return pltpu.CompilerParams(dimension_semantics=kinds)


@pytest.mark.parametrize(
    ("start", "is_used", "expected"), [(8, 1, set()), (3, 0, set()), (3, 1, BROKEN)]
)
def test_multiple_of(start, is_used, expected):
    def kernel(table, x, out):
        first = pl.multiple_of(table[0], 8)
        out[...] = jnp.zeros(TILE)
        pl.when(table[1] != 0)(lambda: out.set(x[pl.ds(first, 8)]))

    call = pl.pallas_call(kernel, ONE_TILE, in_specs=[IN_SMEM, IN_VMEM])
    assert verdicts(call, jnp.array([start, is_used]), noise((16, 128))) == expected


@pytest.mark.parametrize(("columns", "expected"), [(136, set()), (256, BROKEN)])
def test_only_the_last_block_of_an_array_may_be_no_multiple_of_the_tile(columns, expected):
    def kernel(table, x, out, done):
        size = pl.multiple_of(table[0], 128)
        out[...] = jnp.zeros(TILE)
        pltpu.async_copy(x.at[:, pl.ds(128, size)], out.at[:, pl.ds(0, size)], done).wait()

    call = pl.pallas_call(kernel, ONE_TILE, in_specs=[IN_SMEM, IN_HBM], scratch_shapes=[DMA])
    assert verdicts(call, jnp.array([8]), noise((8, columns))) == expected


@pytest.mark.drypod("v5e:1", "v5p:8")
@pytest.mark.parametrize("kind", ["arbitrary", "parallel"])
class TestParallelAxes:
    """Two rows of blocks, so that the split between two cores does not cut the second axis."""

    def check(self, kind, kernel, out_spec, *scratch):
        call = pl.pallas_call(
            kernel,
            jax.ShapeDtypeStruct((16, 512 if out_spec is None else 128), jnp.float32),
            grid=(2, 4),
            in_specs=[blocks := pl.BlockSpec(TILE, lambda i, k: (i, k))],
            out_specs=out_spec or blocks,
            scratch_shapes=scratch,
            compiler_params=semantics("parallel", kind),
        )
        assert verdicts(call, noise((16, 512))) == (BROKEN if kind == "parallel" else set())

    def test_an_output_block(self, kind):
        def kernel(x, out):
            out[...] = jnp.where(pl.program_id(1) == 0, 0, out[...]) + x[...]

        self.check(kind, kernel, pl.BlockSpec(TILE, lambda i, k: (i, 0)))

    def test_scratch(self, kind):
        def kernel(x, out, total):
            total[...] = jnp.where(pl.program_id(1) == 0, 0, total[...]) + x[...]
            out[...] = total[...]

        self.check(kind, kernel, None, BUFFER)

    def test_an_array_in_hbm(self, kind):
        def kernel(x, out):
            pltpu.sync_copy(x, out.at[pl.ds(8 * pl.program_id(0), 8)])

        self.check(kind, kernel, IN_HBM)


def test_scratch_may_be_carried_along_an_outer_arbitrary_axis():
    def kernel(x, out, totals):
        i, j = pl.program_id(0), pl.program_id(1)
        totals[j] = jnp.where(i == 0, 0, totals[j]) + x[...]
        out[...] = totals[j]

    x, blocks = noise((16, 256)), pl.BlockSpec(TILE, lambda i, j: (i, j))
    call = pl.pallas_call(
        kernel,
        like(x),
        grid=(2, 2),
        in_specs=[blocks],
        out_specs=blocks,
        scratch_shapes=[pltpu.VMEM((2, *TILE), x.dtype)],
        compiler_params=semantics("arbitrary", "parallel"),
    )
    assert_close(call(x), x.at[8:].add(x[:8]))


@pytest.mark.parametrize("aliases", [{}, {0: 0}])
def test_a_grid_may_return_only_to_an_aliased_output(aliases):
    x, blocks = noise((32, 128)), pl.BlockSpec(TILE, lambda i: (i % 4, 0))
    call = pl.pallas_call(
        lambda x, out: out.set(x[...] + 1),
        like(x),
        grid=(8,),
        in_specs=[blocks],
        out_specs=blocks,
        input_output_aliases=aliases,
    )
    if aliases:
        assert_close(call(x), x + 1 + 1)
    else:
        assert verdicts(call, x) == BROKEN


def test_a_write_to_an_input_that_is_not_aliased():
    def kernel(x, out):
        out[...] = jnp.ones(TILE)
        pltpu.sync_copy(out, x)  # here

    x, call = noise(TILE), pl.pallas_call(kernel, ONE_TILE, in_specs=[IN_HBM])
    assert marked_lines(kernel) <= lines_of(error_of(call, x))
    assert verdicts(jax.jit(lambda x: (lambda y: call(y) + y)(2 * x)), x) == BROKEN
    assert verdicts(jax.jit(lambda x: call(2 * x)), x) == {"warning broken-promise"}
    assert_close(x, noise(TILE))


@pytest.mark.parametrize("waits_inside", [True, False])
def test_a_dma_must_end_within_its_buffers_scope(waits_inside):
    def kernel(x, out, done):
        def fetch(tile):
            copy = pltpu.async_copy(x.at[0], tile, done)
            if waits_inside:
                copy.wait()

        pl.run_scoped(fetch, BUFFER)
        if not waits_inside:
            pltpu.make_async_copy(x.at[0], out, done).wait()
        out[...] = jnp.ones(TILE)

    fn, args = from_hbm(kernel, DMA)
    assert verdicts(fn, *args) == (set() if waits_inside else BROKEN)


@pytest.mark.parametrize("late", [None, "send", "receive"])
def test_a_remote_dma_must_end_within_its_buffers_scope(late):
    def kernel(x, out, sent, landed):
        def waits(copy):
            return {"send": copy.wait_send, "receive": copy.wait_recv}

        def exchange(outbox, inbox):
            outbox[...] = x[...]
            meet(ring_offset(-1))
            copy = pltpu.async_remote_copy(outbox, inbox, sent, landed, ring_offset(1))
            for end, wait in waits(copy).items():
                if end != late:
                    wait()

        pl.run_scoped(exchange, BUFFER, BUFFER)
        if late:
            waits(pltpu.make_async_remote_copy(x, out, sent, landed, ring_offset(1)))[late]()
        out[...] = x[...]

    fn, args = on_ring(kernel, DMA, DMA)
    assert verdicts(fn, *args) == (BROKEN if late else set())


def test_a_count_cannot_be_left_for_the_next_turn_of_a_scope():
    def kernel(x, out):
        @pl.loop(0, 2)
        def _(i):
            def use(flag):
                pl.when(i == 0)(lambda: pl.semaphore_signal(flag))
                pl.when(i == 1)(lambda: pl.semaphore_wait(flag, 1))

            pl.run_scoped(use, COUNTER)

        pltpu.sync_copy(x.at[0], out)

    fn, args = from_hbm(kernel)
    assert error_of(fn, *args)["message"] == "flag still holds 1 when its scope ends"


@needs(pl, "RefUnion")
@pytest.mark.parametrize("mistake", [None, "read", "dma"])
def test_the_groups_of_a_union_share_memory(mistake):
    def kernel(x, out, done):
        def body(union):
            first, second = union
            copy = pltpu.async_copy(x.at[0], first, done)
            if mistake != "dma":
                copy.wait()
            second[...] = jnp.ones(TILE)
            if mistake == "dma":
                copy.wait()
            out[...] = (first if mistake == "read" else second)[...]

        pl.run_scoped(body, pl.RefUnion(BUFFER, BUFFER))

    fn, args = from_hbm(kernel, DMA)
    assert verdicts(fn, *args) == (BROKEN if mistake else set())


@needs(pltpu, "annotate")
@pytest.mark.parametrize("annotation", ["no_store", "no_hazard_no_deps", "no_hazard"])
@pytest.mark.parametrize("stored", [0, 1])
def test_annotations(annotation, stored):
    def kernel(x, out, pair):
        pltpu.sync_copy(x, pair)
        annotated = pltpu.annotate(pair, **{annotation: True})
        (pair if annotation == "no_store" else annotated)[stored] = jnp.ones(TILE)
        out[...] = annotated[0]

    fn, args = from_hbm(kernel, pltpu.VMEM((2, *TILE), jnp.float32))
    assert verdicts(fn, *args) == (BROKEN if stored == 0 and annotation != "no_hazard" else set())
