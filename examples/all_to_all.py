"""Every chip sends a column block straight to every other, with all of its DMAs in flight at once.

drypod run --pod v6e:4 examples/all_to_all.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

CHIPS = 4
ROWS, COLUMNS = 8, 128


def exchange_kernel(x, out, sent, landed):
    chip = lax.axis_index("chip")
    peers = [lax.rem(chip + hops, CHIPS) for hops in range(1, CHIPS)]

    def block(ref, index):
        return ref.at[:, pl.ds(index * COLUMNS, COLUMNS)]

    barrier = pltpu.get_barrier_semaphore()
    for peer in peers:
        pl.semaphore_signal(barrier, device_id=peer)
    pl.semaphore_wait(barrier, len(peers))

    copies = [
        pltpu.async_remote_copy(block(x, peer), block(out, chip), sent.at[i], landed.at[i], peer)
        for i, peer in enumerate(peers)
    ]
    pltpu.sync_copy(block(x, chip), block(out, chip))
    for copy in copies:
        copy.wait_send()
        copy.wait_recv()


def run():
    """Returns what the chips received, and what they should have."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:CHIPS]), ("chip",))
    in_hbm = pl.BlockSpec(memory_space=pl.ANY)
    exchange = pl.pallas_call(
        exchange_kernel,
        jax.ShapeDtypeStruct((ROWS, CHIPS * COLUMNS), jnp.float32),
        in_specs=[in_hbm],
        out_specs=in_hbm,
        scratch_shapes=[pltpu.SemaphoreType.DMA((CHIPS - 1,))] * 2,
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )
    on_every_chip = jax.shard_map(
        exchange, mesh=mesh, in_specs=jax.P("chip"), out_specs=jax.P("chip"), check_vma=False
    )
    x = np.random.default_rng(0).standard_normal((CHIPS, ROWS, CHIPS, COLUMNS), np.float32)
    received = jax.jit(on_every_chip)(x.reshape(CHIPS * ROWS, -1))
    return np.asarray(received).reshape(x.shape), x.swapaxes(0, 2)


if __name__ == "__main__":
    np.testing.assert_array_equal(*run())
    print("Every block reached its chip.")
