"""Each fault of a SparseCore kernel is found at its marked lines, and its twin is clean."""

import inspect

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from kit import error_of, findings_of, lines_of, marked_lines, verdicts
from subcores import LANES, ints, on_subcores, scalar_mesh, shared, vector_mesh, vmem
from workloads import DMA

TABLE = np.arange(LANES * LANES, dtype=np.int32).reshape(LANES, LANES)
SQUARE = (LANES, LANES)
FAULTS = []


def fault(kind, *scratch, subcores=1, cores=1):
    """The kernel takes whether it is repaired, a table, an output like that, and the scratch."""

    def register(kernel):
        FAULTS.append(pytest.param(kernel, kind, scratch, (subcores, cores), id=kernel.__name__))

    return register


def subcore():
    return lax.axis_index("subcore")


@fault("out-of-bounds", vmem(*SQUARE))
def a_gather_goes_past_the_table(fixed, table, out, rows):
    pltpu.sync_copy(table.at[jnp.arange(LANES) + (0 if fixed else 1)], rows)  # here
    pltpu.sync_copy(rows, out)


@fault("out-of-bounds", vmem(*SQUARE))
def a_scatter_has_a_negative_index(fixed, table, out, rows):
    pltpu.sync_copy(table, rows)
    pltpu.sync_copy(rows, out.at[jnp.arange(LANES) - (0 if fixed else 1)])  # here


@fault("race", vmem(*SQUARE))
def a_scatter_repeats_an_index(fixed, table, out, rows):
    pltpu.sync_copy((table, table), (rows, out))
    pltpu.sync_copy(rows, out.at[jnp.arange(LANES) & (7 if fixed else 3)])  # here


@fault("uninitialized-read", vmem(LANES), vmem(*SQUARE))
def a_gather_has_undefined_indices(fixed, table, out, indices, rows):
    pltpu.sync_copy(table.at[0, : 8 if fixed else 6], indices.at[: 8 if fixed else 6])
    pltpu.sync_copy(table.at[indices], rows)  # here
    pltpu.sync_copy(rows, out)


@fault("race", vmem(LANES), vmem(*SQUARE), DMA)
def indices_change_during_their_gather(fixed, table, out, indices, rows, done):
    indices[...] = jnp.arange(LANES)
    gather = pltpu.async_copy(table.at[indices], rows, done)  # here
    if fixed:
        gather.wait()
    indices[...] = jnp.zeros(LANES, jnp.int32)  # here
    if not fixed:
        gather.wait()
    pltpu.sync_copy(rows, out)


@fault("race", vmem(2, LANES), DMA)
def one_wait_covers_only_the_older_of_two_streams(fixed, table, out, rows, done):
    copies = [pltpu.async_copy(table.at[i], rows.at[i], done) for i in range(2)]  # here
    copies[0].wait()
    rows[0 if fixed else 1] += 1  # here
    copies[1].wait()
    for first in range(0, LANES, 2):
        pltpu.sync_copy(rows, out.at[first : first + 2])


@fault("race", vmem(LANES), shared(*SQUARE), subcores=LANES)
def a_neighbours_row_is_read_with_no_barrier(fixed, table, out, row, rows):
    pltpu.sync_copy(table.at[subcore()], row)
    pltpu.sync_copy(row, rows.at[subcore()])  # here
    if fixed:
        plsc.subcore_barrier()
    pltpu.sync_copy(rows.at[subcore() ^ 1], row)  # here
    pltpu.sync_copy(row, out.at[subcore()])


@fault("race", vmem(*SQUARE), shared(*SQUARE), subcores=4)
def sums_start_before_they_are_cleared(fixed, table, out, rows, sums):
    pltpu.sync_copy(table, rows)
    pl.when(subcore() == 0)(lambda: pltpu.sync_copy(rows, sums))  # here
    if fixed:
        plsc.subcore_barrier()
    pltpu.sync_copy(rows, sums.at[jnp.arange(LANES) & 1], add=True)  # here
    plsc.subcore_barrier()
    pl.when(subcore() == 0)(lambda: pltpu.sync_copy(sums, out))


@fault("race", vmem(LANES), subcores=4, cores=2)
def both_sparsecores_write_one_row(fixed, table, out, row):
    own = lax.axis_index("core") * 4 + subcore()
    pltpu.sync_copy(table.at[own], row)
    pltpu.sync_copy(row, out.at[own if fixed else subcore()])  # here


@fault("race", pltpu.SMEM((1,), jnp.int32), subcores=LANES)
def a_counter_is_added_to_before_it_is_set(fixed, table, out, counter):
    counter[0] = 0  # here
    if fixed:
        plsc.subcore_barrier()
    plsc.fetch_and_add(counter, 1, subcore_id=0)  # here
    pltpu.sync_copy(table.at[subcore()], out.at[subcore()])


@fault("deadlock", subcores=LANES)
def a_subcore_skips_the_barrier(fixed, table, out):
    pl.when(subcore() < (8 if fixed else 7))(lambda: plsc.subcore_barrier())  # here
    pltpu.sync_copy(table.at[subcore()], out.at[subcore()])


@fault("semaphore-leak", vmem(*SQUARE), DMA)
def a_scatter_is_never_waited_for(fixed, table, out, rows, done):
    pltpu.sync_copy(table, rows)
    scatter = pltpu.async_copy(rows, out.at[jnp.arange(LANES)], done)  # here
    if fixed:
        scatter.wait()


@fault("bad-device", pltpu.SMEM((1,), jnp.int32), subcores=LANES)
def the_last_subcore_has_no_next(fixed, table, out, counter):
    counter[0] = 0
    plsc.subcore_barrier()
    plsc.fetch_and_add(counter, 1, subcore_id=(subcore() + 1) & (7 if fixed else 15))  # here
    pltpu.sync_copy(table.at[subcore()], out.at[subcore()])


@fault("broken-promise", vmem(*SQUARE))
def parallel_iterations_accumulate(fixed, table, out, rows):
    pltpu.sync_copy(table, rows)

    @plsc.parallel_loop(1, LANES)
    def _(i):
        if fixed:
            plsc.addupdate(rows.at[0], rows[i])
        else:
            rows[0] += rows[i]  # here

    pltpu.sync_copy(rows, out)


@fault("broken-promise", vmem(*SQUARE))
def an_inner_loop_reads_the_outer_loops_last_row(fixed, table, out, rows):
    pltpu.sync_copy(table, rows)

    @plsc.parallel_loop(1, LANES)
    def _(i):
        @plsc.parallel_loop(0, 2, carry=jnp.zeros(LANES, jnp.int32))
        def total(_, so_far):
            return so_far + rows[i if fixed else i - 1]  # here

        rows[i] = total  # here

    pltpu.sync_copy(rows, out)


@fault("misaligned", vmem(LANES))
def a_dma_starts_inside_a_granule(fixed, table, out, row):
    pltpu.sync_copy(table.at[0, pl.ds(0 if fixed else 3, 4)], row.at[:4])  # here
    pltpu.sync_copy(table, out)


@fault("out-of-bounds", vmem(*SQUARE))
def an_indexed_load_uses_a_lane_past_the_end(fixed, table, out, rows):
    pltpu.sync_copy(table, rows)
    shifted = plsc.load_gather(rows.at[1], [jnp.arange(LANES) + 1])  # here
    rows[0] = jnp.where(jnp.arange(LANES) < (7 if fixed else 8), shifted, 0)
    pltpu.sync_copy(rows, out)


@fault("uninitialized-read", vmem(*SQUARE))
def a_masked_lane_is_used_as_an_index(fixed, table, out, rows):
    pltpu.sync_copy(table, rows)
    mask = jnp.arange(LANES) < 4
    places = plsc.load_expanded(rows.at[0], mask=mask)  # here
    plsc.store_scatter(rows.at[1], [places], rows[2], mask=mask if fixed else None)  # here
    pltpu.sync_copy(rows, out)


def call_of(kernel, fixed, scratch, size):
    def body(*refs):
        kernel(fixed, *refs)

    return on_subcores(body, ints(*SQUARE), *scratch, mesh=vector_mesh(*size))


@pytest.mark.parametrize(("kernel", "kind", "scratch", "size"), FAULTS)
class TestFaults:
    def test_is_found(self, kernel, kind, scratch, size):
        findings = findings_of(call_of(kernel, False, scratch, size), TABLE)
        errors = [finding for finding in findings if finding["severity"] == "error"]
        assert {error["kind"] for error in errors} == {kind}
        assert marked_lines(kernel) <= set().union(*map(lines_of, errors))
        assert {site["subcore_kind"] for site in errors[0]["sites"]} == {"vector"}

    def test_its_twin_is_clean(self, kernel, kind, scratch, size):
        assert verdicts(call_of(kernel, True, scratch, size), TABLE) == set()


def test_a_report_names_the_core_and_subcore():
    def kernel(table, out):
        is_last = (lax.axis_index("core") == 1) & (subcore() == 2)
        pltpu.sync_copy(table.at[is_last * LANES], out.at[lax.axis_index("core") * 3 + subcore()])

    call = on_subcores(kernel, ints(*SQUARE), mesh=vector_mesh(3, 2))
    with pytest.raises(jax.errors.JaxRuntimeError, match="chip 0 SparseCore 1 subcore 2: starts"):
        call(TABLE).block_until_ready()
    [site] = error_of(call, TABLE)["sites"]
    assert (site["core"], site["subcore"]) == (1, 2)


@pytest.mark.parametrize(("size", "expected"), [(8, set()), (5, {"error misaligned"})])
def test_a_scalar_subcore_moves_whole_granules(size, expected):
    def kernel(x, out, own):
        pltpu.sync_copy((x.at[:size], x), (own, out))

    call = on_subcores(kernel, ints(16), pltpu.SMEM((size,), jnp.int32), mesh=scalar_mesh())
    assert verdicts(call, np.arange(16, dtype=np.int32)) == expected


@pytest.mark.parametrize(("uses_number", "expected"), [(False, "warning"), (True, "error")])
def test_subcores_that_ignore_their_numbers_only_repeat_each_other(uses_number, expected):
    def kernel(table, out, rows, common):
        pltpu.sync_copy(table, common)
        pltpu.sync_copy(common, rows)
        rows[0] += subcore() if uses_number else 1
        pltpu.sync_copy(rows, out)

    call = on_subcores(kernel, ints(*SQUARE), vmem(*SQUARE), shared(*SQUARE), mesh=vector_mesh(4))
    assert verdicts(call, TABLE) == {"warning race", f"{expected} race"}


@pytest.mark.parametrize(
    ("own", "common", "short_of"), [(513, 1, "of VMEM"), (256, 4097, "of shared VMEM")]
)
def test_the_shared_vmem_is_what_the_subcores_leave(own, common, short_of):
    def call(own, common):
        scratch = vmem(own * 256), shared(common * 256)
        return on_subcores(lambda x, out, *_: pltpu.sync_copy(x, out), ints(*SQUARE), *scratch)

    assert short_of in error_of(call(own, common), TABLE)["message"]
    assert verdicts(call(256, 4096), TABLE) == set()


def test_a_kernel_that_a_primitive_calls_keeps_its_lines():
    def kernel(table, out):
        pltpu.sync_copy(table.at[subcore() + LANES], out.at[0])

    primitive = jax.extend.core.Primitive("look_up")
    primitive.def_abstract_eval(lambda table: table)
    lowering = jax.interpreters.mlir.lower_fun(on_subcores(kernel, ints(*SQUARE)), False)
    jax.interpreters.mlir.register_lowering(primitive, lowering)
    [site] = error_of(jax.jit(primitive.bind), TABLE)["sites"]
    assert site["stack"][0]["line"] == inspect.getsourcelines(kernel)[1] + 1


@pytest.mark.parametrize(("kept", "verdict"), [(LANES - 1, "warning race"), (LANES, "error race")])
def test_a_race_for_a_row_that_the_caller_slices_off_is_harmless(kept, verdict):
    def kernel(table, out, rows):
        pltpu.sync_copy(table, rows)

        @pl.when(subcore() == 0)
        def _():
            pltpu.sync_copy(rows.at[: LANES - 1], out.at[: LANES - 1])

        pltpu.sync_copy(rows.at[subcore()], out.at[LANES - 1])

    call = on_subcores(kernel, ints(*SQUARE), vmem(*SQUARE), mesh=vector_mesh(2))
    assert verdicts(jax.jit(lambda table: call(table)[:kept]), TABLE) == {verdict}
