"""Calls a kernel on the subcores of a SparseCore."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

LANES = 8


def vector_mesh(subcores=1, cores=1):
    return plsc.VectorSubcoreMesh(
        core_axis_name="core", subcore_axis_name="subcore", num_cores=cores, num_subcores=subcores
    )


def scalar_mesh(cores=1):
    return plsc.ScalarSubcoreMesh(axis_name="core", num_cores=cores)


def ints(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def vmem(*shape):
    return pltpu.VMEM(shape, jnp.int32)


def shared(*shape):
    return pltpu.VMEM_SHARED(shape, jnp.int32)


def on_subcores(kernel, out, *scratch, mesh=None, **params):
    params = pltpu.CompilerParams(**{"needs_layout_passes": False} | params)
    return pl.kernel(
        kernel, out, mesh=mesh or vector_mesh(), scratch_types=scratch, compiler_params=params
    )


def in_vmem(body, outs, *arrays):
    """Calls `body` on one subcore, with the arrays and then the outputs in its VMEM."""
    count = len(arrays) + len(outs)

    def kernel(*refs):
        hbm, own = refs[:count], refs[count:]
        pltpu.sync_copy(hbm[: len(arrays)], own[: len(arrays)])
        body(*own)
        pltpu.sync_copy(own[len(arrays) :], hbm[len(arrays) :])

    scratch = [pltpu.VMEM(x.shape, x.dtype) for x in (*arrays, *outs)]
    return on_subcores(kernel, outs, *scratch)(*arrays)


def on_lanes(fn, *arrays):
    """Computes `fn(*arrays)`, which gives a tuple, in a subcore's registers."""

    def body(*refs):
        results = fn(*(ref[...] for ref in refs[: len(arrays)]))
        for out, result in zip(refs[len(arrays) :], results, strict=True):
            out[...] = result

    return in_vmem(body, list(jax.eval_shape(fn, *arrays)), *arrays)
