"""Kernels for the debugger's tests. The argument names one, and chip N's block holds N + 1."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

CHIPS = jax.device_count()


def neighbour(hops):
    return lax.rem(lax.axis_index("ring") + CHIPS + hops, CHIPS)


def race(x, out, inbox, sent, landed, token):
    inbox[2:6] = jnp.full((4, 128), -1.0)  # clear
    pltpu.async_remote_copy(x, inbox, sent, landed, neighbour(1)).wait()  # unordered send
    out[...] = inbox[...]


def deadlock(x, out, inbox, sent, landed, token):
    out[...] = 2 * x[...]
    pl.semaphore_wait(token, 1)  # early wait
    pl.semaphore_signal(token, device_id=neighbour(1))


def nan(x, out, inbox, sent, landed, token):
    inbox[...] = x[...] - 3
    out[...] = inbox[...] / inbox[...]  # divide
    out[...] += 1


def add(out, inbox):
    out[...] += inbox[...]  # add


def correct(x, out, inbox, sent, landed, token):
    out[...] = x[...]  # first
    pl.semaphore_signal(token, device_id=neighbour(-1))  # signal
    pl.semaphore_wait(token, 1)  # wait
    copy = pltpu.async_remote_copy(x, inbox, sent, landed, neighbour(1))  # send
    copy.wait()  # finish
    add(out, inbox)  # call
    out[...] *= 10  # last


def endless(x, out, inbox, sent, landed, token):
    pl.debug_print("running")
    out[...] = x[...]

    @pl.loop(0, 2**31 - 1)
    def _(_):
        out[...] += 1


scratch = [
    pltpu.VMEM((8, 128), jnp.float32),
    *[pltpu.SemaphoreType.DMA] * 2,
    pltpu.SemaphoreType.REGULAR,
]
block = jax.ShapeDtypeStruct((8, 128), jnp.float32)
call = pl.pallas_call(globals()[sys.argv[1]], block, scratch_shapes=scratch)
mesh, rows = jax.sharding.Mesh(jax.devices(), "ring"), jax.P("ring")
ring = jax.jit(jax.shard_map(call, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False))
blocks = np.repeat(np.arange(1, CHIPS + 1, dtype=np.float32), 8 * 128).reshape(-1, 128)
print("result", np.asarray(ring(blocks))[::8, 0][:4].tolist(), flush=True)
