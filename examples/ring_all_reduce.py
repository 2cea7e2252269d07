"""Sums over a ring of chips through two slots. Credits keep a sender from running ahead.

drypod run --pod v5e:8 examples/ring_all_reduce.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

SHARD = (8, 128)


def reduce_kernel(shard, total, slots, sent, landed, credit):
    chips, chip = lax.axis_size("chip"), lax.axis_index("chip")
    left, right = lax.rem(chip + chips - 1, chips), lax.rem(chip + 1, chips)
    slots[0] = shard[...]
    total[...] = shard[...]

    # A credit may go left only once that neighbour is in the kernel.
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, device_id=right)
    pl.semaphore_wait(barrier, 1)

    @pl.loop(0, chips - 1)
    def _(hop):
        full = lax.rem(hop, 2)
        pl.semaphore_signal(credit, device_id=left)
        pl.semaphore_wait(credit, 1)
        copy = pltpu.async_remote_copy(
            slots.at[full], slots.at[1 - full], sent, landed.at[1 - full], right
        )
        copy.wait_send()
        copy.wait_recv()
        total[...] += slots[1 - full]


def run():
    """Returns each chip's sum, and what it should be."""
    chips = jax.device_count()
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("chip",))
    reduce = pl.pallas_call(
        reduce_kernel,
        jax.ShapeDtypeStruct(SHARD, jnp.int32),
        scratch_shapes=[
            pltpu.VMEM((2, *SHARD), jnp.int32),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA((2,)),
            pltpu.SemaphoreType.REGULAR,
        ],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )
    on_every_chip = jax.shard_map(
        reduce, mesh=mesh, in_specs=jax.P("chip"), out_specs=jax.P("chip"), check_vma=False
    )
    x = np.random.default_rng(0).integers(1000, size=(chips, *SHARD), dtype=np.int32)
    sums = np.asarray(jax.jit(on_every_chip)(x.reshape(-1, SHARD[1]))).reshape(x.shape)
    return sums, np.broadcast_to(x.sum(axis=0), x.shape)


if __name__ == "__main__":
    np.testing.assert_array_equal(*run())
    print(f"All {jax.device_count()} chips hold the sum.")
