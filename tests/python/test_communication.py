"""How DMAs and signals find their chip and core, and how the chips' calls find each other."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, error_of, like
from workloads import (
    AXIS,
    COLLECTIVE,
    CORE,
    COUNTER,
    DMA,
    IN_HBM,
    core_mesh,
    noise,
    ring_offset,
    spmd,
)

TILE = (8, 128)


def shift(x, hops=1, scale=1):
    """Each chip sends `scale` times its tile along the ring, behind the implicit barrier."""

    def kernel(x, out, sent, landed):
        x[...] *= scale
        pltpu.async_remote_copy(x, out, sent, landed, ring_offset(hops)).wait()

    return pl.pallas_call(kernel, like(x), scratch_shapes=[DMA, DMA])(x)


def rolled(x, hops):
    return np.roll(x, hops * TILE[0], axis=0)


def tiles(chips):
    return noise((chips * TILE[0], TILE[1]), chips=chips)


def test_devices_are_the_pods_chips():
    devices = jax.devices()
    assert jax.default_backend() == "tpu"
    assert jax.devices("tpu") == devices
    assert {(d.platform, d.device_kind, d.num_cores) for d in devices} == {("tpu", "TPU v5", 2)}
    assert sorted(tuple(d.coords) for d in devices) == sorted(np.ndindex(2, 2, 2))
    assert pltpu.get_tpu_info().vmem_capacity_bytes == 64 << 20


@pytest.mark.parametrize("names_core", [True, False])
def test_a_dma_reaches_the_named_core_or_else_the_issuers_number(names_core):
    def kernel(x, out, inbox, sent, landed):
        core = lax.axis_index(CORE)
        target = {AXIS: ring_offset(1), **({CORE: 1 - core} if names_core else {})}
        pltpu.async_remote_copy(x.at[core], inbox, sent, landed, target).wait()
        pltpu.sync_copy(inbox, out.at[core])

    def swap(x):
        scratch = [pltpu.VMEM(TILE, x.dtype), DMA, DMA]
        return pl.kernel(kernel, out_type=like(x), mesh=core_mesh(), scratch_types=scratch)(x)

    x = noise((8, *TILE), chips=4)
    want = np.roll(x.reshape(4, 2, *TILE), 1, axis=0)[:, :: -1 if names_core else 1]
    assert_close(spmd(swap, 4)(x), want.reshape(x.shape))


def test_device_ids_are_positions_in_the_mesh():
    def kernel(x, out, sent, landed):
        target = {"b": lax.rem(lax.axis_index("b") + 1, 4)}
        pltpu.async_remote_copy(x, out, sent, landed, target).wait()

    scrambled = np.array(jax.devices())[[5, 0, 3, 6, 1, 7, 2, 4]].reshape(2, 4)
    x = np.asarray(noise((16, 512)))
    fn = jax.shard_map(
        lambda x: pl.pallas_call(kernel, like(x), scratch_shapes=[DMA, DMA])(x),
        mesh=jax.sharding.Mesh(scrambled, ("a", "b")),
        in_specs=jax.P("a", "b"),
        out_specs=jax.P("a", "b"),
        check_vma=False,
    )
    assert_close(jax.jit(fn)(x), np.roll(x, 128, axis=1))


def test_a_call_site_repeats_under_scan_and_vmap():
    def fn(x):
        both = jnp.stack([x, -x])
        both, _ = lax.scan(lambda y, _: (jax.vmap(shift)(y), None), both, length=3)
        return both[0] - both[1]

    x = tiles(5)
    assert_close(spmd(fn, 5)(x), 2 * rolled(x, 3))


def test_independent_kernels_beside_xla_collectives():
    def fn(x):
        weights = jnp.eye(128)
        return sum(
            shift(jnp.dot(x, weights, precision="highest") + hops, hops) for hops in range(1, 7)
        ) + lax.psum(x, AXIS)

    x = tiles(8)
    total = np.tile(x.reshape(8, *TILE).sum(0), (8, 1))
    want = sum(rolled(x, hops) + hops for hops in range(1, 7)) + total
    assert_close(spmd(fn, 8)(x), want, 1e-4)


def test_many_executions_may_be_in_flight():
    step, x = spmd(shift, 8), tiles(8)
    assert_close(functools.reduce(lambda y, _: step(y), range(101), x), rolled(x, 101))


def test_chips_in_different_branches_run_different_kernels_together():
    def fn(x):
        return lax.cond(
            ring_offset(0) % 2 == 0, lambda: shift(x, scale=2), lambda: shift(x, scale=3)
        )

    x = tiles(4)
    scales = np.repeat([2, 3, 2, 3], TILE[0])[:, None].astype(np.float32)
    assert_close(spmd(fn, 4)(x), rolled(x * scales, 1))


def test_a_dma_outlives_the_kernel_that_starts_it():
    in_semaphores = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)

    def start(x, out, sent, landed):
        pltpu.make_async_remote_copy(x, out, sent, landed, ring_offset(1)).start()

    def finish(x, out, sent, landed, _):
        pltpu.make_async_remote_copy(x, out, sent, landed, ring_offset(1)).wait()

    def fn(x):
        specs = [IN_HBM, in_semaphores, in_semaphores]
        begun = pl.pallas_call(
            start, [like(x), DMA(()), DMA(())], in_specs=[IN_HBM], out_specs=specs
        )(x)
        return pl.pallas_call(
            finish,
            like(x),
            in_specs=[IN_HBM, *specs],
            out_specs=IN_HBM,
            input_output_aliases={1: 0},
        )(x, *begun)

    x = tiles(4)
    assert_close(spmd(fn, 4)(x), rolled(x, 1))


@pytest.mark.parametrize("is_signalled", [True, False])
def test_polling_a_semaphore_ends_or_is_a_deadlock(is_signalled):
    def kernel(x, out, flag):
        pl.semaphore_signal(flag, int(is_signalled), device_id=ring_offset(1))
        seen = lax.while_loop(lambda seen: seen == 0, lambda _: pl.semaphore_read(flag), 0)
        pl.semaphore_wait(flag, seen)
        out[...] = x[...]

    x = tiles(3)
    fn = spmd(lambda x: pl.pallas_call(kernel, like(x), scratch_shapes=[COUNTER])(x), 3)
    if is_signalled:
        assert_close(fn(x), x)
    else:
        assert [site["action"] for site in error_of(fn, x)["sites"]] == [
            "polls flag, which stays at 0"
        ] * 3


@pytest.mark.parametrize("then", ["psum", "kernel"])
def test_a_fault_on_one_chip_fails_the_call_and_strands_no_other(then):
    def kernel(row, x, out):
        out[...] = jnp.broadcast_to(x[pl.ds(row[0], 1)], out.shape)

    def fn(x):
        specs = [pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec()]
        y = pl.pallas_call(kernel, like(x), in_specs=specs)(3 * ring_offset(0)[None], x)
        return lax.psum(y, AXIS) if then == "psum" else shift(y)

    error = error_of(spmd(fn, 4), tiles(4))
    assert (error["kind"], error["sites"][0]["chip"]) == ("out-of-bounds", 3)


def test_a_barrier_signal_may_be_taken_by_a_later_kernel():
    def announce(x, out):
        pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=ring_offset(1))
        out[...] = x[...]

    def hear(x, out):
        pl.semaphore_wait(pltpu.get_barrier_semaphore(), 1)
        out[...] = x[...] + 1

    def fn(x):
        for kernel in (announce, hear):
            x = pl.pallas_call(kernel, like(x), compiler_params=COLLECTIVE)(x)
        return x

    x = tiles(2)
    assert_close(spmd(fn, 2)(x), x + 1)
