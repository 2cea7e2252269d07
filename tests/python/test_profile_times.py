"""What the timing model predicts for real kernels."""

import json
import pathlib
import sys
import textwrap

import drypod
import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import ROOT, launch, like, marked_lines
from workloads import (
    DMA,
    IN_HBM,
    all_gather_matmul,
    blocked_matmul,
    noise,
    ring_all_gather,
    ring_offset,
    spmd,
)

PYTHON = pathlib.Path(sys.executable)
# A cycle is 1 ns, in which the matrix unit takes one row. 128 KiB of HBM take 1 us, and land half a
# microsecond later. Nothing else takes time.
ROUND_CHIP = """
base: "v5e"
name: "round"
timing {
  clock_hz: 1e9  launch_seconds: 0
  tensor_core {
    bf16_flops_per_second: 32.768e12  matrix_latency_cycles: 0  exposed_share: 0
    loads_per_cycle: 1e6  stores_per_cycle: 1e6  scalar_ops_per_cycle: 1e6
    branch_cycles: 0  step_cycles: 0  dma_issue_cycles: 0
  }
  memory { bytes_per_second: 131.072e9  efficiency: 1  latency_seconds: 500e-9 }
}
"""
PIPELINES = """
import json, drypod, jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

def predict(precision, buffers):
    def kernel(x, out):
        out[...] = jnp.dot(x[...], x[:128], precision=precision)[:8]

    block = pl.BlockSpec((256, 128), lambda i: (i, 0), pipeline_mode=pl.Buffered(buffers))
    shape = jax.ShapeDtypeStruct((8, 128), jnp.float32)
    call = pl.pallas_call(kernel, shape, grid=(8,), in_specs=[block])
    with drypod.profile() as profile:
        call(jnp.ones((2048, 128))).block_until_ready()
    return profile.prediction["kernels"][0]

print(json.dumps([predict("default", 2), predict("highest", 2), predict("default", 1)]))
"""


def predict(fn, args):
    with drypod.profile() as profile:
        fn(*args).block_until_ready()
    return profile.prediction


def run_with_chip(folder, chip, pod, source):
    (folder / "chip.txtpb").write_text(chip)
    (folder / "script.py").write_text(textwrap.dedent(source))
    ended = launch("run", "--chip-file", "chip.txtpb", "--pod", pod, "script.py", cwd=folder)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def test_pipelines_take_the_times_worked_out_by_hand(tmp_path):
    by_memory, by_matrix, serial = run_with_chip(tmp_path, ROUND_CHIP, "round:1", PIPELINES)
    write_back = 4096 / 131072 + 0.5
    # Eight fetches follow each other, and only the last step's 256 rows come after them.
    assert 1e6 * by_memory["seconds"] == pytest.approx(8 + 0.5 + 0.256 + write_back)
    assert by_memory["bound_by"] == "memory"
    # At full precision a step is six passes, which hide every fetch but the first.
    assert 1e6 * by_matrix["seconds"] == pytest.approx(1.5 + 8 * 6 * 0.256 + write_back)
    assert by_matrix["bound_by"] == "matrix"
    # With one buffer, nothing overlaps.
    assert 1e6 * serial["seconds"] == pytest.approx(8 * (1.5 + 0.256) + write_back)
    assert serial["flops"] == 8 * 2 * 256 * 128 * 128


def test_a_chip_file_asks_what_if(tmp_path):
    chip = """
        base: "v5p"
        name: "mine"
        timing { links { bytes_per_second: 180e9 } power { cap_watts: 200 } }
    """
    source = """
        import json, drypod
        from workloads import blocked_matmul, ring_all_gather

        def predict(workload):
            fn, args = workload.build()
            with drypod.profile() as profile:
                fn(*args).block_until_ready()
            return profile.prediction

        workloads = ring_all_gather(2, 2048, 1024), blocked_matmul(2048, 512)
        print(json.dumps(list(map(predict, workloads))))
    """
    fast_links, capped = run_with_chip(tmp_path, chip, "mine:8", source)
    gather = predict(*ring_all_gather(2, 2048, 1024).build())
    matmul = predict(*blocked_matmul(2048, 512).build())
    assert gather["kernels"][0]["bound_by"] == "link"
    saved = gather["device_seconds"] - fast_links["device_seconds"]
    assert saved == pytest.approx(2048 * 1024 * 4 / (0.95 * 180e9), rel=0.01)
    assert matmul["throttled_seconds"] == 0 < capped["throttled_seconds"]
    assert capped["device_seconds"] > 2 * matmul["device_seconds"]


def test_an_overlapped_collective_matmul_beats_gather_then_multiply():
    chips, m, k, n = 4, 256, 1024, 2048
    overlapped, (lhs, rhs) = all_gather_matmul(chips, m, k, n).build()

    def kernel(lhs, rhs, out, seen, sent, landed):
        seen[0] = lhs[...]
        for hop in range(chips - 1):
            ends = seen.at[hop], seen.at[hop + 1]
            pltpu.async_remote_copy(*ends, sent, landed.at[hop], ring_offset(1)).wait()
        for hop in range(chips):
            product = jnp.dot(seen[hop], rhs[...], preferred_element_type=jnp.float32)
            out[ring_offset(-hop)] = product.astype(out.dtype)

    in_turn = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((chips, m, n), lhs.dtype),
        scratch_shapes=[pltpu.VMEM((chips, m, k), lhs.dtype), DMA, DMA((chips - 1,))],
    )
    fast, slow = (predict(fn, (lhs, rhs)) for fn in (overlapped, spmd(in_turn, chips)))
    assert fast["kernels"][0]["flops"] == slow["kernels"][0]["flops"]
    # Three of the four products are hidden behind a transfer.
    hidden = 3 * 2 * m * k * n / 229.5e12
    assert slow["device_seconds"] - fast["device_seconds"] > 0.9 * hidden


def test_the_longest_wait_is_named_by_its_line():
    def kernel(x, out, sent, landed):
        copy = pltpu.async_remote_copy(x, out, sent, landed, ring_offset(1))
        copy.wait_recv()  # here
        copy.wait_send()

    x = noise((2 * 512, 512), chips=2)
    shape = jax.ShapeDtypeStruct((512, 512), x.dtype)
    call = pl.pallas_call(
        kernel, shape, in_specs=[IN_HBM], out_specs=IN_HBM, scratch_shapes=[DMA, DMA]
    )
    wait = predict(spmd(call, 2), (x,))["critical_waits"][0]
    assert (wait["file"], {wait["line"]}) == (__file__, marked_lines(kernel))
    assert wait["awaited"] == "landed"
    assert wait["seconds"] == pytest.approx(2**20 / (0.95 * 90e9) + 1.3e-6, rel=0.01)


def test_a_delay_takes_its_time_and_calls_add_up():
    def kernel(x, out):
        pl.delay(1_000_000)
        out[...] = x[...]

    x = jnp.ones((8, 128))
    call = jax.jit(pl.pallas_call(kernel, like(x)))
    prediction = predict(lambda: call(call(call(x))), ())
    assert prediction["executions"] == prediction["kernels"][0]["calls"] == 3
    assert prediction["device_seconds"] == pytest.approx(3e-3, rel=0.01)
    assert prediction["host_dispatch_seconds"] == pytest.approx(3 * 105e-6)


def test_an_aliased_operand_is_copied_unless_it_is_donated():
    x = jnp.ones((1024, 1024))
    call = pl.pallas_call(
        lambda x, out: None,
        like(x),
        in_specs=[IN_HBM],
        out_specs=IN_HBM,
        input_output_aliases={0: 0},
    )
    kept, donated = (predict(jax.jit(call, donate_argnums=given), (x,)) for given in ((), 0))
    assert kept["kernels"][0]["memory_bytes"] == 2 * 4 * 1024 * 1024
    assert donated["kernels"][0]["memory_bytes"] == 0


def test_published_timings_that_were_not_fitted_are_met():
    only = r"^(1024³.*(transposed|relu)|2048³)"
    ended = launch(PYTHON, ROOT / "tests/bench/timing_published.py", "--only", only)
    errors = [float(line.split("|")[6].strip(" %")) for line in ended.stdout.splitlines()]
    assert len(errors) == 6, ended.stderr
    assert max(map(abs, errors)) < 10


def test_calls_that_are_simulated_as_the_run_goes_take_as_long_as_any():
    def kernel(x, out):
        out[...] = x[...] + 1

    x = noise((8, 128))
    call = jax.jit(pl.pallas_call(kernel, like(x)))

    def seconds_a_call(calls):
        with drypod.profile() as profile:
            jax.block_until_ready([call(x) for _ in range(calls)])
        return profile.prediction["device_seconds"] / calls

    assert seconds_a_call(5000) == pytest.approx(seconds_a_call(500), rel=0.01)
