"""Times each of workloads.py with and without a profile, in one process.

    drypod run --pod v5p:8 profile_overhead.py 2>/dev/null

A run is twelve warm calls. The whole run includes the simulation, and writing the
files with every track. The two kinds of run take turns.
"""

import contextlib
import statistics
import tempfile
import time

import drypod
import jax
from turns import Estimate, Figures, alternate
from workloads import WORKLOADS, Workload

EVERY_TRACK = {
    "power_trace_level": 2,
    "fw_throttle_events": True,
    "fw_power_level_events": True,
    "fw_thermal_events": True,
}


def run(call, arguments, context) -> tuple[float, float]:
    """Returns the seconds of the median call, and of the whole run."""
    calls = []
    began = time.perf_counter()
    with context:
        for _ in range(12):
            start = time.perf_counter()
            jax.block_until_ready(call(*arguments))
            calls.append(time.perf_counter() - start)
    return statistics.median(calls), time.perf_counter() - began


def compare(workload: Workload) -> dict[str, Estimate]:
    fn, arguments = workload.build()
    call = fn.lower(*arguments).compile()

    def take_turn() -> Figures:
        off = run(call, arguments, contextlib.nullcontext())
        with tempfile.TemporaryDirectory() as folder:
            on = run(call, arguments, drypod.profile(folder, **EVERY_TRACK))
        return {"a call": on[0] / off[0], "the whole run": on[1] / off[1]}

    return alternate(take_turn, ["a call", "the whole run"], seconds=8)


def main() -> None:
    for name, workload in WORKLOADS.items():
        print(
            f"{name:20}" + "; ".join(f"{part} {cost}" for part, cost in compare(workload).items())
        )


if __name__ == "__main__":
    main()
