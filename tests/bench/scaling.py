"""Shows how checked time and the checker's memory grow with ten times the grid steps.

    python scaling.py

Use the Python that has drypod installed. Each kernel and mode gets a process of its own, in which
the two sizes take turns. A time is the median of 15 warm calls; memory is what the checks add to
the process's peak.
"""

import json
import os
import pathlib
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from workloads import COUNTER, DMA, IN_HBM, Program, Ref, noise, ring_offset, spmd

DRYPOD = [str(pathlib.Path(sys.executable).with_name("drypod")), "run", "--pod", "v5p:4"]
STEPS = (2_000, 20_000)
TILE = (8, 128)
ONE_TILE = jax.ShapeDtypeStruct(TILE, jnp.float32)
BOTH_CORES = pltpu.CompilerParams(dimension_semantics=("parallel",))


def blocks(steps: int) -> Program:
    """Two cores each write their half of the output, a block a step."""

    def kernel(x: Ref, out: Ref) -> None:
        out[...] = 2 * x[...]

    x, block = noise((8 * steps, 128)), pl.BlockSpec(TILE, lambda i: (i, 0))
    call = pl.pallas_call(
        kernel, x, grid=(steps,), in_specs=[block], out_specs=block, compiler_params=BOTH_CORES
    )
    return jax.jit(call), (x,)


def local_dmas(steps: int) -> Program:
    """Each step starts the next one's DMA, and waits for its own."""

    def kernel(x: Ref, out: Ref, slots: Ref, done: Ref) -> None:
        def fetch(step: jax.Array) -> Ref:
            slot = lax.rem(step, 2)
            return pltpu.make_async_copy(x.at[lax.rem(step, 64)], slots.at[slot], done.at[slot])

        step = pl.program_id(0)
        pl.when(step == 0)(lambda: fetch(step).start())
        pl.when(step + 1 < steps)(lambda: fetch(step + 1).start())
        fetch(step).wait()
        out[...] = slots[lax.rem(step, 2)]

    scratch = [pltpu.VMEM((2, *TILE), jnp.float32), DMA((2,))]
    call = pl.pallas_call(
        kernel, ONE_TILE, grid=(steps,), in_specs=[IN_HBM], scratch_shapes=scratch
    )
    return jax.jit(call), (noise((64, *TILE)),)


def ring(steps: int) -> Program:
    """Four chips each pass a tile on in every step, against a credit."""

    def kernel(x: Ref, out: Ref, inbox: Ref, sent: Ref, landed: Ref, credit: Ref) -> None:
        pl.semaphore_signal(credit, device_id=ring_offset(-1))
        pl.semaphore_wait(credit, 1)
        pltpu.async_remote_copy(x, inbox, sent, landed, ring_offset(1)).wait()
        out[...] = inbox[...]

    scratch = [pltpu.VMEM(TILE, jnp.float32), DMA, DMA, COUNTER]
    call = pl.pallas_call(kernel, ONE_TILE, grid=(steps,), scratch_shapes=scratch)
    return spmd(call, 4), (noise((32, 128), chips=4),)


KERNELS: dict[str, Callable[[int], Program]] = {f.__name__: f for f in (blocks, local_dmas, ring)}


def measure(name: str) -> list[float]:
    """Returns the seconds for each number of steps, and then this process's peak in MiB."""
    programs = [KERNELS[name](steps) for steps in STEPS]
    samples: list[list[float]] = [[] for _ in programs]
    for _ in range(16):
        for (fn, args), times in zip(programs, samples, strict=True):
            start = time.perf_counter()
            jax.block_until_ready(fn(*args))
            times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [*(statistics.median(times[1:]) for times in samples), peak]


def spawn(name: str, checks: str) -> list[float]:
    command = [*DRYPOD, "--checks", checks, __file__, name]
    env = os.environ | {"DRYPOD_CACHE_DIR": ""}  # or only the first would take memory to compile
    return list(
        json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)
    )


def main() -> None:
    for name in KERNELS:
        (few, many, peak), (plain_few, plain_many, plain_peak) = (
            spawn(name, "on"),
            spawn(name, "off"),
        )
        print(
            f"{name:12}checked {1e3 * few:5.1f} -> {1e3 * many:5.1f} ms, {many / few:4.1f} times; "
            f"unchecked {plain_many / plain_few:4.1f} times; "
            f"checks cost {many / plain_many:4.2f} times and {peak - plain_peak:3.0f} MiB"
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1])))
    else:
        main()
