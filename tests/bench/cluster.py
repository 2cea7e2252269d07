"""Times kernels that span two hosts beside raw MPI and raw Asio, and two hosts beside one.

    cmake --build --preset release --target transport_raw
    python cluster.py [links] [speedup]

Use the Python that has drypod installed. drypod and its peer take turns. A kernel's time is what
more rounds add to a call.
"""

import json
import pathlib
import subprocess
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from turns import Figures, alternate, seconds_of
from workloads import AXIS, COUNTER, DMA, Program, Ref, noise, ring_offset, spmd

ROOT = pathlib.Path(__file__).parents[2]
RAW = ROOT / "build/release/tests/transport/transport_raw"
RUN = [pathlib.Path(sys.executable).with_name("drypod"), "run", "--threads", "1"]
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", "--mca", "pml", "ob1"),
    *("--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
]
MEBIBYTE = (512, 512)


def in_turn(rounds: int, send: Callable[[], object], receive: Callable[[], object]) -> None:
    leads = lax.axis_index(AXIS) == 0

    @pl.loop(0, rounds)
    def _(_: jax.Array) -> None:
        @pl.when(leads)
        def _() -> None:
            send()

        receive()

        @pl.when(~leads)
        def _() -> None:
            send()


def on_two_chips(kernel: Callable[..., None], *scratch: object) -> Program:
    shape = jax.ShapeDtypeStruct(MEBIBYTE, jnp.float32)
    call = pl.pallas_call(kernel, shape, scratch_shapes=scratch)
    return spmd(call, 2), (noise((2 * MEBIBYTE[0], MEBIBYTE[1]), chips=2),)


def signals(rounds: int) -> Program:
    def kernel(x: Ref, out: Ref, turn: Ref) -> None:
        out[...] = x[...]
        peer = ring_offset(1)
        in_turn(
            rounds,
            lambda: pl.semaphore_signal(turn, device_id=peer),
            lambda: pl.semaphore_wait(turn, 1),
        )

    return on_two_chips(kernel, COUNTER)


def dmas(rounds: int) -> Program:
    def kernel(x: Ref, out: Ref, sent: Ref, landed: Ref) -> None:
        copy = pltpu.make_async_remote_copy(x, out, sent, landed, ring_offset(1))
        in_turn(rounds, lambda: (copy.start(), copy.wait_send()), copy.wait_recv)

    return on_two_chips(kernel, DMA, DMA)


def products(rounds: int) -> Program:
    """The chips multiply by themselves, and swap their results in the end."""

    def kernel(x: Ref, out: Ref, total: Ref, sent: Ref, landed: Ref) -> None:
        total[...] = x[...]

        @pl.loop(0, rounds)
        def _(_: jax.Array) -> None:
            total[...] = jnp.dot(total[...], x[...]) / MEBIBYTE[0] ** 0.5

        pltpu.async_remote_copy(total, out, sent, landed, ring_offset(1)).wait()

    return on_two_chips(kernel, pltpu.VMEM(MEBIBYTE, jnp.float32), DMA, DMA)


def seconds(program: Program) -> float:
    fn, args = program
    jax.block_until_ready(fn(*args))
    return seconds_of(lambda: jax.block_until_ready(fn(*args)), 5)


def round_trip(build: Callable[[int], Program], rounds: int) -> float:
    return (seconds(build(rounds + 1)) - seconds(build(1))) / rounds


INSIDE: dict[str, Callable[[], list[float]]] = {
    "round-trips": lambda: [round_trip(signals, 2000), round_trip(dmas, 100)],
    "products": lambda: [seconds(products(100))],
}


def numbers_from(*command: object) -> list[float]:
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        sys.exit(ended.stderr)
    return list(json.loads(ended.stdout))


def compare_link(name: str, raw: list[object], ours: list[object]) -> None:
    def take_turn() -> Figures:
        (raw_small, raw_large), (small, large) = numbers_from(*raw), numbers_from(*ours)
        return {
            "a semaphore's round trip, us": 1e6 * small,
            "raw, us": 1e6 * raw_small,
            "a DMA of 1 MiB, GB/s": 2 * 2**20 / large / 1e9,
            "raw, GB/s": 2 * 2**20 / raw_large / 1e9,
            "share of raw": raw_large / large,
        }

    judged = ["a semaphore's round trip, us", "share of raw"]
    for figure, estimate in alternate(take_turn, judged, seconds=45).items():
        print(f"{name}: {figure}: {estimate}")


def links() -> None:
    job = ["--pod", "v5p:2", __file__, "round-trips"]
    compare_link("tcp", [RAW], [*RUN, "--hosts", "2", *job])
    compare_link("mpi", [*MPIRUN, RAW], [*MPIRUN, *RUN, *job])


def speedup() -> None:
    def take_turn() -> Figures:
        job = ["--pod", "v5p:2", __file__, "products"]
        [one], [two] = numbers_from(*RUN, *job), numbers_from(*RUN, "--hosts", "2", *job)
        return {"gain": one / two}

    print(
        f"products: two hosts' gain over one: {alternate(take_turn, ['gain'], seconds=30)['gain']}"
    )


OUTSIDE = {part.__name__: part for part in (links, speedup)}

if __name__ == "__main__":
    for name in sys.argv[1:] or OUTSIDE:
        if name in INSIDE:
            print(json.dumps(INSIDE[name]()))
        else:
            OUTSIDE[name]()
