"""An all-gather round a ring of megacore chips, in which every hop also changes core.

drypod run --pod v5p:8 --hosts 2 examples/megacore_ring.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

HALF = (64, 128)  # of a chip's shard: each core carries one


def gather_kernel(shard, out, slots, sent, landed):
    chips = lax.axis_size("chip")
    chip, core = lax.axis_index("chip"), lax.axis_index("core")
    left = {"chip": lax.rem(chip + chips - 1, chips), "core": 1 - core}
    right = {"chip": lax.rem(chip + 1, chips), "core": 1 - core}

    # Tell the core that sends to us that we are here, and hear the same from the one we send to.
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, device_id=left)
    pl.semaphore_wait(barrier, 1)

    pltpu.sync_copy(shard.at[core], slots.at[0])
    pltpu.sync_copy(slots.at[0], out.at[chip, core])

    @pl.loop(1, chips)
    def _(hop):
        copy = pltpu.async_remote_copy(
            slots.at[hop - 1], slots.at[hop], sent, landed.at[hop], right
        )
        copy.wait_send()
        copy.wait_recv()
        origin = lax.rem(chip + chips - hop, chips)
        pltpu.sync_copy(slots.at[hop], out.at[origin, lax.rem(core + hop, 2)])


def run():
    """Returns what each chip gathered, and what it should have."""
    chips = jax.device_count()
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("chip",))
    make_core_mesh = getattr(pltpu, "create_tensorcore_mesh", None) or pltpu.TensorCoreMesh
    gather = pl.kernel(
        gather_kernel,
        out_type=jax.ShapeDtypeStruct((chips, 2, *HALF), jnp.float32),
        mesh=make_core_mesh(axis_name="core", num_cores=2),
        scratch_types=[
            pltpu.VMEM((chips, *HALF), jnp.float32),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA((chips,)),
        ],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )
    on_every_chip = jax.shard_map(
        gather, mesh=mesh, in_specs=jax.P("chip"), out_specs=jax.P("chip"), check_vma=False
    )
    x = np.random.default_rng(0).standard_normal((2 * chips, *HALF), np.float32)
    gathered = np.asarray(jax.jit(on_every_chip)(x)).reshape(chips, *x.shape)
    return gathered, np.broadcast_to(x, gathered.shape)


if __name__ == "__main__":
    np.testing.assert_array_equal(*run())
    device = jax.devices()[0]
    print(f"{jax.device_count()} x {device.device_kind}, {device.num_cores} cores each:")
    print("every chip holds every shard.")
