"""What a SparseCore's ops compute, and how its programs work with each other and the TensorCore."""

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from kit import ROOT, assert_close, in_kernel, launch, like, needs, run_script, verdicts
from subcores import (
    LANES,
    in_vmem,
    ints,
    on_lanes,
    on_subcores,
    scalar_mesh,
    shared,
    vector_mesh,
    vmem,
)
from test_profile_files import planes_of
from workloads import COUNTER, DMA

KEYS = np.array([5, -3, 5, 0, 7, -3, 5, 2], np.int32)
ODD = KEYS % 2 == 1
IOTA = np.arange(LANES, dtype=np.int32)
CHIPS = ["v5p", "v6e", "7", "7x", "8i", "8t"]


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_scans(dtype):
    def scans(x, odd):
        mask = odd != 0
        return jnp.cumsum(x), plsc.cumsum(x, mask=~mask), plsc.cummax(x, mask=~mask)

    x = KEYS.astype(dtype)
    wanted = np.cumsum(x), np.cumsum(x * ~ODD), np.array([5, -3, 5, 0, 0, 0, 0, 2])
    assert_close(on_lanes(scans, x, ODD.astype(np.int32)), wanted)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_is_stable_and_puts_masked_lanes_last(dtype, descending):
    def sort(keys, values):
        keys, values, mask = plsc.sort_key_val(
            keys, values, mask=values != 4, descending=descending
        )
        return keys, values, mask.astype(jnp.int32)

    order = np.array([0, 2, 6, 7, 3, 1, 5, 4] if descending else [1, 5, 3, 7, 0, 2, 6, 4])
    assert_close(on_lanes(sort, KEYS.astype(dtype), IOTA), (KEYS[order], order, IOTA < 7))


def test_counts():
    def counts(x):
        so_far, is_last = plsc.scan_count(x, x != 7)
        found = plsc.all_reduce_ffs(x == 0), plsc.all_reduce_ffs(x == 9)
        return so_far, is_last.astype(jnp.int32), plsc.all_reduce_population_count(x == 5), *found

    wanted = [1, 1, 2, 1, 1, 2, 3, 1], [0, 0, 0, 1, 0, 1, 1, 1], [3] * 8, [3] * 8, [8] * 8
    assert_close(on_lanes(counts, KEYS), list(np.array(wanted)))


@pytest.mark.filterwarnings("ignore:plsc.bitcast is deprecated")
def test_packing_puts_neighbouring_lanes_in_one_word():
    def pack(a, b):
        packed = plsc.pack(a, b, format=plsc.PackFormat.INTERLEAVED)
        halves = plsc.unpack(packed, format=plsc.PackFormat.INTERLEAVED)
        return packed, plsc.bitcast(packed, jnp.int32), *halves

    packed = np.stack([KEYS, IOTA], 1).astype(np.int16).ravel()
    assert_close(on_lanes(pack, KEYS, IOTA), (packed, packed.view(np.int32), KEYS, IOTA))


def test_indexed_loads_and_stores():
    def body(table, keys, loaded, stored, summed):
        places = keys[...] & 7
        loaded[...] = plsc.load_gather(table, [places % 2, places])
        stored[...] = summed[...] = jnp.full(LANES, -1)
        plsc.store_scatter(stored, [places], table[0], mask=places != 7)
        plsc.addupdate_scatter(summed, [places], table[1])

    table, places = np.stack([IOTA, 10 * IOTA]), KEYS & 7
    summed = np.bincount(places, table[1]) - 1
    wanted = table[places % 2, places], np.array([3, -1, 7, -1, -1, 6, -1, -1]), summed
    assert_close(in_vmem(body, [ints(LANES)] * 3, table, KEYS), wanted)


def test_a_compressed_store_needs_room_only_for_the_lanes_that_are_set():
    def body(keys, packed, spread):
        mask = keys[...] > 2
        packed[...] = jnp.zeros(LANES, jnp.int32)
        end = packed.at[pl.ds(plsc.all_reduce_population_count(mask)[0], LANES)]
        plsc.store_compressed(end, keys[...], mask=mask)
        plsc.addupdate_compressed(packed.at[:], keys[...], mask=~mask)
        spread[...] = jnp.where(mask, plsc.load_expanded(packed.at[:], mask=mask), 9)

    wanted = np.array([[-3, 0, -3, 2, 5, 5, 7, 5], [-3, 9, 0, 9, -3, 9, 2, 9]])
    assert_close(in_vmem(body, [ints(LANES)] * 2, KEYS), list(wanted))


def test_a_gather_skips_ignored_rows_and_may_add():
    def kernel(table, keys, out, indices, rows):
        pltpu.sync_copy((keys, table.at[:LANES]), (indices, rows))
        pltpu.sync_copy(table.at[plsc.Indices(indices, ignored_value=-3)], rows, add=True)
        pltpu.sync_copy(rows, out.at[LANES - 1 - jnp.arange(LANES)])

    table = np.arange(16 * LANES, dtype=np.int32).reshape(16, LANES)
    call = on_subcores(kernel, ints(LANES, LANES), vmem(LANES), vmem(LANES, LANES))
    assert_close(call(table, KEYS), (table[:LANES] + table[KEYS] * (KEYS != -3)[:, None])[::-1])


def test_fetch_and_add_gives_each_subcore_a_ticket():
    def kernel(out, counter, ticket):
        counter[0] = 0
        plsc.subcore_barrier()
        ticket[...] = jnp.full(LANES, plsc.fetch_and_add(counter, 2, subcore_id=3))
        pltpu.sync_copy(ticket, out.at[lax.axis_index("subcore")])

    scratch = pltpu.SMEM((1,), jnp.int32), vmem(LANES)
    tickets = on_subcores(kernel, ints(16, LANES), *scratch, mesh=vector_mesh(16))()
    assert_close(np.sort(tickets[:, 0]), 2 * np.arange(16))


@needs(plsc, "slice_subcore_vmem_from_shared")
def test_each_subcore_loads_its_stripe_of_the_shared_vmem():
    def kernel(x, out, stripes):
        is_first = lax.axis_index("subcore") == 0
        pl.when(is_first)(lambda: pltpu.sync_copy(x, stripes))
        plsc.subcore_barrier()
        plsc.slice_subcore_vmem_from_shared(stripes)[0] += lax.axis_index("subcore")
        plsc.subcore_barrier()
        pl.when(is_first)(lambda: pltpu.sync_copy(stripes, out))

    x = np.ones((1, 16 * LANES), np.int32)
    call = on_subcores(kernel, like(x), shared(*x.shape), mesh=vector_mesh(16))
    assert_close(call(x), x + np.arange(16).repeat(LANES))


@needs(plsc, "SparseCorePushStreamWarning")
@pytest.mark.parametrize(("waits", "expected"), [(True, set()), (False, {"error race"})])
def test_a_push_frees_its_source_before_it_lands(waits, expected):
    def kernel(out, own, read):
        for row in range(2):
            own[...] = jnp.full(LANES, row)
            push = pltpu.make_async_copy(own, out.at[row], None, src_sem=read)
            push.start()
            if not waits:
                own[...] += 1
            push.wait_read()

    assert verdicts(on_subcores(kernel, ints(2, LANES), vmem(LANES), DMA)) == expected


def test_prints_name_the_subcore(capfd):
    def kernel(out, own):
        own[...] = jnp.arange(LANES) + lax.axis_index("subcore")
        pl.debug_print("own", own[...])
        pltpu.sync_copy(own, out.at[lax.axis_index("subcore")])

    on_subcores(kernel, ints(2, LANES), vmem(LANES), mesh=vector_mesh(2))().block_until_ready()
    assert "SparseCore 0 subcore 1: own [1 2 3 4 5 6 7 8]\n" in capfd.readouterr().out


def relay(chips):
    """Each scalar subcore sends to the next chip, whose vector subcores then add their numbers."""
    vectors, scalars = vector_mesh(4), scalar_mesh()

    def send(x, inbox, out, ready, sent, landed):
        right = lax.rem(lax.axis_index("x") + 1, chips)
        pltpu.async_remote_copy(x, inbox, sent, landed, device_id={"x": right}).wait()
        for subcore in range(4):
            pl.semaphore_signal(ready, device_id={"subcore": subcore})

    def add(x, inbox, out, ready, sent, landed):
        subcore = lax.axis_index("subcore")
        own = jax.empty_ref(jax.core.ShapedArray((LANES,), jnp.int32), memory_space=pltpu.VMEM)
        pl.semaphore_wait(ready, 1)
        pltpu.sync_copy(inbox.at[subcore], own)
        own[...] += subcore
        pltpu.sync_copy(own, out.at[subcore])

    semaphores = COUNTER(()) @ vectors, DMA(()) @ scalars, DMA(()) @ scalars
    call = on_subcores([send, add], [ints(4, LANES)] * 2, *semaphores, mesh=[scalars, vectors])
    mesh = jax.sharding.Mesh(jax.devices()[:chips], ("x",))
    rows = jax.P("x")
    fn = jax.shard_map(call, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    x = np.arange(chips * 4 * LANES, dtype=np.int32).reshape(-1, LANES)
    assert_close(jax.jit(fn)(x)[1], np.roll(x, 4, 0) + np.tile(np.arange(4), chips)[:, None])


def test_programs_on_two_kinds_of_subcore_signal_each_other_and_other_chips():
    relay(4)


def test_so_they_do_across_hosts_and_in_a_recording(tmp_path):
    source = "from test_sparsecore import relay; relay(4)"
    recording = tmp_path / "run.binpb"
    options = "--pod=v5p:4", "--hosts=2", "--seed=3", f"--record={recording}"
    ended = run_script(tmp_path, source, *options)
    assert ended.returncode == 0, ended.stderr
    assert "are as recorded" in launch("run", recording, "--verify", "--hosts=3").stdout


def test_a_tensorcore_waits_for_what_a_sparsecore_sends_to_its_vmem():
    is_new = jax.__version_info__ >= (0, 11)
    main = (pltpu.TensorCoreMesh if is_new else pltpu.create_tensorcore_mesh)(
        axis_name="main", num_cores=1
    )

    def start(x, inbox, landed, sent):
        pltpu.async_remote_copy(x, inbox, sent, landed, device_id={"main": 0}).wait_send()

    def finish(x, inbox, landed):
        pltpu.make_async_copy(x, inbox, landed).wait()
        inbox[...] += 1

    @jax.jit
    def both(x):
        outs = pltpu.VMEM(x.shape, x.dtype) @ main, DMA(()) @ main
        started = pl.kernel(start, outs, mesh=scalar_mesh(), scratch_types=[DMA])(x)
        inbox, landed = (
            jax.new_ref(x, memory_space=out.memory_space)
            for x, out in zip(started, outs, strict=True)
        )
        pl.kernel(finish, mesh=main)(x, inbox, landed)
        return jax.freeze(inbox)

    x = np.arange(8 * 128, dtype=np.int32).reshape(8, 128)
    assert_close(both(x), x + 1)


def copy_on_sparsecore(x):
    return on_subcores(lambda x, out: pltpu.sync_copy(x, out), like(x), mesh=scalar_mesh())(x)


@pytest.mark.parametrize("is_needed", [False, True])
def test_kernels_overlap_unless_one_needs_the_other(is_needed):
    @jax.jit
    def both(x, y):
        copied = copy_on_sparsecore(x)
        return copied, in_kernel(lambda y: jnp.exp(y) @ y, copied[:512, :512] if is_needed else y)

    x, y = np.ones((2048, 1024), np.float32), np.ones((512, 512), np.float32)
    with drypod.profile() as profile:
        jax.block_until_ready(both(x, y))
    seconds = [kernel["seconds"] for kernel in profile.prediction["kernels"]]
    wanted = sum(seconds) if is_needed else max(seconds)
    assert len(seconds) == 2
    [in_kernels] = (
        k["seconds"] for k in profile.prediction["step"]["kinds"] if k["kind"] == "kernel"
    )
    assert in_kernels == pytest.approx(wanted)


@pytest.mark.parametrize("chip", ["v5p", "v6e", "7x"])
def test_the_example_runs_and_is_profiled(chip, tmp_path):
    script = ROOT / "examples/sparsecore_histogram.py"
    ended = launch("run", f"--pod={chip}:1", "--checks=strict", f"--profile={tmp_path}", script)
    assert ended.returncode == 0, ended.stderr
    plane = planes_of(tmp_path)["/device:TPU:0 SparseCore 0"]
    assert len(plane["Sparse Core Ops"]) == len(plane["Sparse Core Modules"]) == 1
    assert "Wait for the subcore barrier" in {event.name for event in plane["Subcore 15 Waits"]}


@pytest.mark.parametrize("chip", CHIPS)
def test_chip_files_agree_with_jax(chip):
    text = (ROOT / f"core/chips/{chip}.txtpb").read_text()
    versions = [version for version in pltpu.ChipVersion if version.value == chip]
    if not versions:
        pytest.skip("this JAX does not know the chip")
    info = pltpu.get_tpu_info_for_chip(versions[0], 1)
    sparse = info.sparse_core
    fields = {
        "\nvmem_bytes_per_core": info.vmem_capacity_bytes,
        " cores_per_device": sparse.num_cores,
        " vector_subcores": sparse.num_subcores,
        " lanes": sparse.num_lanes,
    }
    # Older versions have other figures for these, or none.
    if jax.__version_info__ >= (0, 12):
        fields[" vmem_bytes"] = sparse.vmem_capacity_bytes
        fields[" dma_granule_bytes"] = sparse.dma_granule_size_bytes
    assert {name: int(text.split(f"{name}: ")[1].split()[0]) for name in fields} == fields
