"""What is skipped or shared for speed must leave results and findings as they would be."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import MPIRUN, assert_close, error_of, in_kernel, like, run_script

SPLIT_GRIDS = """
import drypod, jax, jax.numpy as jnp, numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

x = np.random.default_rng(0).standard_normal((16 * 256, 512), np.float32)
block = pl.BlockSpec((256, 512), lambda i: (i, 0))

def independent(x, out, scratch):
    scratch[...] = jnp.tanh(x[...])
    out[...] = scratch[...] * pl.program_id(0)

def running_sum(x, out, scratch):
    pl.when(pl.program_id(0) == 0)(lambda: scratch.__setitem__(..., jnp.zeros_like(x)))
    scratch[...] += x[...]
    out[...] = scratch[...]

def skips_a_block(x, out, scratch):
    pl.when(pl.program_id(0) != 11)(lambda: out.__setitem__(..., jnp.exp(x[...])))

def overruns_late(x, out, scratch):
    out[...] = jnp.exp(x[...])
    out[pl.ds(pl.multiple_of(pl.program_id(0) * 24, 8), 8)] = x[:8]

for kernel in independent, running_sum, skips_a_block, overruns_late:
    call = pl.pallas_call(
        kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), grid=(16,), in_specs=[block],
        out_specs=block, scratch_shapes=[pltpu.VMEM((256, 512), jnp.float32)],
    )
    try:
        print(np.asarray(call(x)).view(np.uint32).sum(dtype=np.uint64))
    except jax.errors.JaxRuntimeError:
        print("failed")
    print(drypod.take_findings())
"""

LARGE_DMAS = """
import jax, jax.numpy as jnp, numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from workloads import COUNTER, DMA, noise, ring_offset, spmd

def kernel(x, out, box, inbox, sent, landed, credit):
    out[...] = jnp.zeros_like(x)

    @pl.loop(0, 300)
    def _(step):
        box[...] = x[...] + step
        pl.semaphore_signal(credit, device_id=ring_offset(1))
        pl.semaphore_wait(credit, 1)
        copy = pltpu.async_remote_copy(box, inbox, sent, landed, ring_offset(1))
        copy.wait_send()
        box[...] = jnp.zeros_like(x)
        copy.wait_recv()
        out[...] += inbox[...]

x = jnp.round(noise((512, 256), chips=2))
scratch = [pltpu.VMEM((256, 256), jnp.float32)] * 2 + [DMA, DMA, COUNTER]
call = pl.pallas_call(kernel, jax.ShapeDtypeStruct((256, 256), jnp.float32), scratch_shapes=scratch)
print(np.array_equal(spmd(call, 2)(x), 300 * np.roll(x, 256, 0) + sum(range(300))))
"""


def test_a_grid_that_is_split_over_threads_ends_as_on_one(tmp_path):
    one, many = (
        run_script(tmp_path, SPLIT_GRIDS, "--pod", "v5e:1", "--threads", threads)
        for threads in (1, 4)
    )
    assert one.stdout == many.stdout
    assert one.stdout.splitlines()[1:4:2] == ["[]", "[]"], one.stderr
    assert "out-of-bounds" in one.stdout.splitlines()[7]


@pytest.mark.parametrize(("prefix", "options"), [((), ("--hosts", 2)), (MPIRUN, ())])
def test_large_dmas_between_hosts_keep_their_data_and_their_races(tmp_path, prefix, options):
    def run(source):
        return run_script(tmp_path, source, "--pod", "v5p:2", *options, prefix=prefix)

    clean = run(LARGE_DMAS)
    assert (clean.returncode, clean.stdout) == (0, "True\n"), clean.stderr
    wait = "pl.semaphore_wait(credit, 1)"
    late = "pl.when(step != 250)(lambda: pl.semaphore_wait(credit, 1 + (step == 251)))"
    assert "error[race]" in run(LARGE_DMAS.replace(wait, late)).stderr


def test_a_copy_of_an_operand_is_its_own_once_a_part_is_written():
    def kernel(x, out, first, second):
        pltpu.sync_copy(x, first)
        pltpu.sync_copy(first, second)
        first[8:16] = -first[8:16]
        pltpu.sync_copy(x.at[:64], first.at[64:])
        out[...] = first[...] + 2 * second[...]

    x = jnp.arange(128 * 128.0).reshape(128, 128)
    call = pl.pallas_call(
        kernel,
        like(x),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[pltpu.VMEM(x.shape, x.dtype)] * 2,
    )
    assert_close(call(x), x.at[8:16].multiply(-1).at[64:].set(x[:64]) + 2 * x)
    assert_close(x, np.arange(128 * 128.0).reshape(128, 128))


def test_a_window_of_columns_reads_its_own_block():
    def kernel(x, w, out):
        out[...] = x[...] @ w[...] + x[...]

    x = jnp.asarray(np.random.default_rng(0).integers(-4, 4, (256, 384)), jnp.float32)
    w, block = x[:128, :128], pl.BlockSpec((128, 128), lambda i, j: (i, j))
    call = pl.pallas_call(
        kernel,
        like(x),
        grid=(2, 3),
        in_specs=[block, pl.BlockSpec((128, 128), lambda i, j: (0, 0))],
        out_specs=block,
    )
    assert_close(call(x, w), (x.reshape(256, 3, 128) @ w).reshape(x.shape) + x)


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_finds_its_place_in_a_long_row(axis):
    x = jnp.asarray(np.random.default_rng(0).permutation(40 * 384).reshape(40, 384), jnp.float32)
    assert_close(in_kernel(lambda x: lax.argmax(x, axis, jnp.int32), x), np.argmax(x, axis))


def test_a_compiled_function_raises_its_fault_on_every_call():
    def kernel(index, x, out):
        out[...] = x[index[0]]

    x = jnp.ones((2, 8, 128))
    in_smem = pl.BlockSpec(memory_space=pltpu.SMEM)
    call = pl.pallas_call(kernel, like(x[0]), in_specs=[in_smem, pl.BlockSpec()])
    compiled = jax.jit(call).lower(jnp.array([0]), x).compile()
    for _ in range(3):
        assert_close(compiled(jnp.array([1]), x), x[1])
        assert error_of(compiled, jnp.array([2]), x)["kind"] == "out-of-bounds"
