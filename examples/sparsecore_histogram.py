"""Looks rows up in a table on a SparseCore, and counts how often each is asked for.

drypod run --pod v5p:1 examples/sparsecore_histogram.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

ROWS, WIDTH, SHARE = 64, 128, 32
mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore", num_cores=1)


@pl.kernel(
    out_type=[
        jax.ShapeDtypeStruct((mesh.num_subcores * SHARE, WIDTH), jnp.float32),
        jax.ShapeDtypeStruct((ROWS,), jnp.int32),
    ],
    mesh=mesh,
    scratch_types=[
        pltpu.VMEM((SHARE,), jnp.int32),
        pltpu.VMEM((SHARE, WIDTH), jnp.float32),
        pltpu.VMEM((ROWS,), jnp.int32),
        pltpu.VMEM_SHARED((ROWS,), jnp.int32),
    ],
)
def look_up(table, wanted, found, counts, indices, rows, own, totals):
    subcore = lax.axis_index("subcore")
    mine = pl.ds(subcore * SHARE, SHARE)
    pltpu.sync_copy(wanted.at[mine], indices)
    pltpu.sync_copy(table.at[indices], rows)
    pltpu.sync_copy(rows, found.at[mine])

    @pl.when(subcore == 0)
    def _():
        own[...] = jnp.zeros_like(own)
        pltpu.sync_copy(own, totals)

    plsc.subcore_barrier()
    own[...] = jnp.ones_like(own)
    pltpu.sync_copy(own.at[:SHARE], totals.at[indices], add=True)
    plsc.subcore_barrier()

    @pl.when(subcore == 0)
    def _():
        pltpu.sync_copy(totals, own)
        pltpu.sync_copy(own, counts)


random = np.random.default_rng(0)
table = random.normal(size=(ROWS, WIDTH)).astype(np.float32)
wanted = random.integers(0, ROWS, mesh.num_subcores * SHARE, np.int32)
found, counts = look_up(table, wanted)
np.testing.assert_array_equal(found, table[wanted])
np.testing.assert_array_equal(counts, np.bincount(wanted, minlength=ROWS))
print(f"{mesh.num_subcores} subcores found {len(wanted)} rows, and counted them")
