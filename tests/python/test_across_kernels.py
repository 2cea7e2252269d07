"""What passes from one kernel to the next: DMAs in flight, signals, and each core's own memory."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from faults import ONE_TILE, TILE
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import ROOT, assert_close, error_of, launch, lines_of, marked_lines, verdicts
from workloads import AXIS, COLLECTIVE, CORE, COUNTER, DMA, IN_HBM, core_mesh, noise, spmd

HANDLE = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)


def start_copy(x):
    def kernel(x, _, y, done):
        pltpu.async_copy(x, y, done)  # here

    specs = [IN_HBM, IN_HBM, HANDLE]
    outputs = [ONE_TILE, ONE_TILE, DMA(())]
    return pl.pallas_call(
        kernel, outputs, in_specs=[IN_HBM], out_specs=specs, input_output_aliases={0: 0}
    )(x)


def finish_copy(x, y, done):
    def kernel(x, y, done, _):
        pltpu.make_async_copy(x, y, done).wait()

    specs = [IN_HBM, IN_HBM, HANDLE]
    return pl.pallas_call(
        kernel, ONE_TILE, in_specs=specs, out_specs=IN_HBM, input_output_aliases={1: 0}
    )(x, y, done)


def touch(array, writes):
    """Returns the array, and a tile that was read from it or written to it."""

    def kernel(_, array, tile):
        tile[...] = jnp.ones(TILE)
        pltpu.sync_copy(*((tile, array) if writes else (array, tile)))

    return pl.pallas_call(
        kernel,
        [ONE_TILE, ONE_TILE],
        in_specs=[IN_HBM],
        out_specs=[IN_HBM, pl.BlockSpec()],
        input_output_aliases={0: 0},
    )(array)


@pytest.mark.parametrize("end", ["source", "destination", "finished"])
@pytest.mark.parametrize("writes", [False, True])
def test_a_kernel_between_the_start_of_a_dma_and_its_wait(end, writes):
    @jax.jit
    def run(x):
        x, y, done = start_copy(2 * x)
        if end == "source":
            x, tile = touch(x, writes)
        if end == "destination":
            y, tile = touch(y, writes)
        y = finish_copy(x, y, done)
        return touch(y, writes) if end == "finished" else (y, tile)

    if end == "destination" or (end == "source" and writes):
        error = error_of(run, noise(TILE))
        assert error["kind"] == "race"
        assert marked_lines(start_copy) <= lines_of(error)
    else:
        assert verdicts(run, noise(TILE)) == set()


def on_barrier(body):
    def kernel(x, out):
        body(lax.axis_index(AXIS), pltpu.get_barrier_semaphore())
        out[...] = x[...] + 1

    return pl.pallas_call(kernel, ONE_TILE, compiler_params=COLLECTIVE)


def first_waits(chip, barrier):
    pl.when(chip == 0)(lambda: pl.semaphore_wait(barrier, 1))  # here


def second_signals(chip, barrier):
    pl.when(chip == 1)(lambda: pl.semaphore_signal(barrier, device_id=0))


def first_signals_itself(chip, barrier):
    pl.when(chip == 0)(lambda: pl.semaphore_signal(barrier, device_id=0))


def second_answers(chip, barrier):
    pl.when(chip == 0)(lambda: pl.semaphore_signal(barrier, device_id=1))
    pl.when(chip == 1)(lambda: pl.semaphore_wait(barrier, 1))
    second_signals(chip, barrier)


def nobody_signals(chip, barrier):
    pl.when(chip == 2)(lambda: pl.semaphore_signal(barrier, device_id=0))


def test_a_kernel_waits_for_a_later_kernels_signal():
    def step(_, x):
        return on_barrier(second_signals)(on_barrier(first_waits)(x))

    x = noise((16, 128), chips=2)
    assert_close(spmd(lambda x: lax.fori_loop(0, 3, step, x), 2)(x), x + 6, 1e-6)


@pytest.mark.parametrize("later", [first_signals_itself, second_answers, nobody_signals])
def test_a_later_signal_that_cannot_come_in_time_is_a_deadlock(later):
    fn = spmd(lambda x: on_barrier(later)(on_barrier(first_waits)(x)), 2)
    error = error_of(fn, noise((16, 128), chips=2))
    assert error["kind"] == "deadlock"
    assert marked_lines(first_waits) <= lines_of(error)


def test_a_kernel_waits_for_a_later_kernels_signal_on_a_handle():
    def on_handle(body, x, flag):
        def kernel(x, flag, out):
            body(lax.axis_index(AXIS), flag)
            out[...] = x[...] + 1

        return pl.pallas_call(
            kernel, ONE_TILE, in_specs=[pl.BlockSpec(), HANDLE], compiler_params=params
        )(x, flag)

    def run(x):
        flag = pl.pallas_call(lambda _: None, COUNTER(()), out_specs=HANDLE)()
        return on_handle(second_signals, on_handle(first_waits, x, flag), flag)

    params = pltpu.CompilerParams(skip_device_barrier=True)
    x = noise((16, 128), chips=2)
    assert_close(spmd(run, 2)(x), x + 2, 1e-6)


def test_each_core_keeps_its_own_copy_of_an_array_in_smem():
    def on_cores(body, *refs):
        pl.core_map(core_mesh())(lambda: body(lax.axis_index(CORE), *refs))

    def fill(core, words):
        for i in range(128):
            words[0, i] = i + 1000 * core

    def bump(_, words):
        words[0, 0] += 7

    @jax.jit
    def run():
        words = pl.empty_ref_like(pltpu.SMEM((1, 128), jnp.int32))
        out = jax.new_ref(jnp.zeros((2, 1, 128), jnp.int32))
        on_cores(fill, words)
        on_cores(bump, words)
        on_cores(lambda core, words: pltpu.sync_copy(words, out.at[core]), words)
        return out[...]

    assert_close(run()[:, 0], (jnp.arange(128) + np.array([[0], [1000]])).at[:, 0].add(7))


@pytest.mark.parametrize(
    ("effect", "runs"), [("SIDE_EFFECTING", 2), ("DATAFLOW_SIDE_EFFECTING", 0)]
)
def test_unused_kernels_run_only_for_their_side_effects(effect, runs, capfd):
    def kernel(x, out):
        pl.debug_print("ran")
        out[...] = x[...]

    params = pltpu.CompilerParams(has_side_effects=pltpu.SideEffectType[effect])
    call = pl.pallas_call(kernel, ONE_TILE, compiler_params=params)
    assert verdicts(jax.jit(lambda x: (call(call(x)), x + 1)[1]), noise(TILE)) == set()
    assert capfd.readouterr().out.count("ran") == runs


def test_all_of_this_holds_across_hosts():
    ended = launch(
        ROOT / sys.executable,
        *("-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "not across_hosts"),
        *("--drypod=v5p:8", "--drypod-options=--hosts 8"),
    )
    assert ended.returncode == 0, ended.stdout
