"""Sums blocks over a grid, in bfloat16, with its refs in a tuple. Block N holds N + 1."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl


def kernel(*refs):
    @pl.when(pl.program_id(0) == 0)
    def _():
        refs[1][...] = jnp.zeros_like(refs[1])

    refs[1][...] += refs[0][...]  # accumulate


call = pl.pallas_call(
    kernel,
    jax.ShapeDtypeStruct((16, 128), jnp.bfloat16),
    grid=(4,),
    in_specs=[pl.BlockSpec((16, 128), lambda step: (step, 0))],
    out_specs=pl.BlockSpec((16, 128), lambda step: (0, 0)),
)
blocks = np.repeat(np.arange(1, 5), 16 * 128).reshape(-1, 128).astype(jnp.bfloat16)
print("result", np.asarray(call(blocks))[0, 0], flush=True)
