"""Prints, as JSON, a digest of each workload's result and the findings of each seeded bug."""

import contextlib
import hashlib
import json

import drypod
import jax
import numpy as np
from faults import BUFFER, FAULTS, on_ring
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from workloads import DMA, WORKLOADS, ring_offset


def findings_of(program):
    fn, args = program
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.block_until_ready(fn(*args))
    return sorted(
        (f["kind"], f["severity"], sorted({s["stack"][0]["line"] for s in f["sites"]}))
        for f in drypod.take_findings()
    )


def digest_of(program):
    fn, args = program
    return hashlib.sha256(np.asarray(fn(*args)).tobytes()).hexdigest()


def send_undefined(x, out, outbox, sent, landed):
    @pl.when(ring_offset(0) != 3)
    def _():
        outbox[...] = x[...]

    pltpu.async_remote_copy(outbox, out, sent, landed, ring_offset(1)).wait()


if __name__ == "__main__":
    outcomes = {name: digest_of(case.build()) for name, case in WORKLOADS.items()}
    outcomes |= {name: findings_of(case.build(False)) for name, case in FAULTS.items()}
    program = on_ring(send_undefined, BUFFER, DMA, DMA, barrier=False)
    outcomes["undefined across chips"] = findings_of(program)
    print(json.dumps(outcomes))
