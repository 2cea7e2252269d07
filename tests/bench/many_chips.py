"""Runs a ring kernel on 1,024 chips from JAX, and times an all-to-all there beside one on 64.

    python many_chips.py

Use the Python that has drypod installed. A message's time is a warm call's, over its DMAs.
"""

import functools
import os
import pathlib
import resource
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from turns import Figures, Side, alternate, seconds_of, serve
from workloads import COLLECTIVE, DMA, IN_HBM, Ref, meet, noise, ring_offset, spmd

DRYPOD = [pathlib.Path(sys.executable).with_name("drypod"), "run", "--pod"]
FEW, MANY = 64, 1024


def ring(x: Ref, out: Ref, sent: Ref, landed: Ref) -> None:
    meet(ring_offset(-1), ring_offset(1))
    pltpu.async_remote_copy(x, out, sent, landed, ring_offset(1)).wait()


def all_to_all(x: Ref, out: Ref, sent: Ref, landed: Ref) -> None:
    chips, barrier = jax.device_count(), pltpu.get_barrier_semaphore()

    def copy(hops: jax.Array) -> Ref:
        peer = ring_offset(hops)
        return pltpu.make_async_remote_copy(x.at[peer], out.at[ring_offset(0)], sent, landed, peer)

    pl.loop(0, chips)(lambda hops: pl.semaphore_signal(barrier, device_id=ring_offset(hops)))
    pl.semaphore_wait(barrier, chips)
    pl.loop(0, chips)(lambda hops: copy(hops).start())
    pl.loop(0, chips)(lambda hops: copy(hops).wait())


@functools.cache
def prepare(name: str) -> Callable[[], object]:
    chips = jax.device_count()
    kernel, shape = (ring, (8, 1, 128)) if name == "ring" else (all_to_all, (chips, 1, 128))
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(shape, jnp.float32),
        in_specs=[IN_HBM],
        out_specs=IN_HBM,
        scratch_shapes=[DMA, DMA],
        compiler_params=COLLECTIVE,
    )
    run, x = spmd(call, chips), noise((chips * shape[0], *shape[1:]), chips=chips)
    sent, got = (np.asarray(array).reshape(chips, *shape) for array in (x, run(x)))
    assert np.array_equal(got, np.roll(sent, 1, 0) if name == "ring" else sent.swapaxes(0, 1))
    return lambda: jax.block_until_ready(run(x))


def answer(name: str) -> Figures:
    return {
        "seconds": seconds_of(prepare(name), 1 if jax.device_count() == MANY else 9),
        "gibibytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "threads": len(os.listdir("/proc/self/task")),
    }


def main() -> None:
    with (
        Side([*DRYPOD, f"v5p:{FEW}", __file__, "--serve"]) as few,
        Side([*DRYPOD, f"v5p:{MANY}", __file__, "--serve"]) as many,
    ):
        run = many.ask("ring")
        print(
            "a ring on 1,024 chips: {seconds:.2f} s, {gibibytes:.2f} GiB, {threads} threads".format(
                **run
            )
        )

        def take_turn() -> Figures:
            small, large = (
                1e6 * side.ask("all_to_all")["seconds"] / chips**2
                for side, chips in ((few, FEW), (many, MANY))
            )
            return {"small": small, "large": large, "ratio": large / small}

        row = alternate(take_turn, ["ratio"], seconds=40)
    print(
        f"an all-to-all's message: {row['large'].median:.2f} us on 1,024 chips, "
        f"{row['small'].median:.2f} us on 64: {row['ratio']}"
    )


if __name__ == "__main__":
    serve(answer) if sys.argv[1:] else main()
