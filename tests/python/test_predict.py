"""`drypod predict` and `drypod.predict`, which need no data."""

import json
import resource
import textwrap

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import megablox
from kit import launch
from workloads import WORKLOADS

BF16 = jnp.bfloat16
# Its weights have 256 GiB.
TRAINING = """
import sys, jax, jax.numpy as jnp, numpy as np

layers = int(sys.argv[1])
mesh = jax.sharding.Mesh(np.array(jax.devices()), ("i",))
rows, columns = (jax.NamedSharding(mesh, spec) for spec in (jax.P("i"), jax.P(None, "i")))
initial = lambda key: jax.random.normal(key, (layers, 32768, 32768))
weights = jax.jit(initial, out_shardings=columns)(jax.random.key(0))
batch = jnp.ones((1024 * mesh.size, 32768), jnp.bfloat16, device=rows)
bias = jax.device_put(jnp.ones((65536, 32768)), rows)

def layer(x, w):
    return jax.lax.with_sharding_constraint(jnp.tanh(x @ w.astype(x.dtype)), rows), None

@jax.jit(donate_argnums=0)
def train(weights, batch, step, rates):
    loss = lambda w: jax.lax.scan(jax.checkpoint(layer), batch, w)[0].sum()
    gradient = jax.grad(loss)(weights)
    return weights - rates[step] * gradient, step + 1, rates.sum(), jnp.isfinite(gradient).all()

step = jax.device_put(0, jax.NamedSharding(mesh, jax.P()))
rates = jax.device_put(np.arange(64.0), rows)
while step < 3:
    weights, step, total, is_finite = train(weights, batch, step, rates)
    print(step, total, is_finite)
assert weights[0, 0, 0] != 0
"""


def predict(folder, source, *options, arguments=()):
    (folder / "script.py").write_text(textwrap.dedent(source))
    ended = launch("predict", "--report", "r.json", *options, "script.py", *arguments, cwd=folder)
    return ended, json.loads((folder / "r.json").read_text())


def test_a_script_is_steered_by_small_values_and_stores_no_large_ones(tmp_path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    ended, report = predict(tmp_path, TRAINING, "--pod", "v5p:64", arguments=["64"])
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.splitlines() == [f"{step} 2016.0 True" for step in (1, 2, 3)]
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss <= max(before, 2 << 20)

    prediction = report["prediction"]
    step = prediction["step"]
    assert (step["name"], step["runs"], step["chips"]) == ("jit_train", 3, 64)
    assert step["flops"] == 4 * 64 * 2 * 1024 * 32768**2
    assert step["memory"]["argument_bytes"] == pytest.approx((4 << 30) + (64 << 20), rel=1e-5)
    assert step["seconds"] == prediction["step_seconds"]
    assert step["seconds"] == pytest.approx(sum(kind["seconds"] for kind in step["kinds"]))
    assert {"all-gather", "reduce-scatter", "convolution fusion"} < {
        k["kind"] for k in step["kinds"]
    }
    # All 64 chips draw power and do the work, though one is simulated.
    assert prediction["matrix_utilization"] > 0.9 * step["flops_utilization"]
    assert 3 * step["energy_joules"] == pytest.approx(prediction["energy_joules"], rel=0.05)
    assert 64 * 80 < step["energy_joules"] / step["seconds"] < 64 * prediction["peak_watts"]
    assert "jit_train waits for communication" in ended.stderr


def test_skipped_calls_give_arrays_that_behave_as_real_ones(tmp_path):
    source = """
        import jax, jax.numpy as jnp
        from jax import lax

        mesh = jax.sharding.Mesh(jax.devices(), "i")
        rows = jax.NamedSharding(mesh, jax.P("i"))
        x = jnp.ones((2048, 2048))
        print(x.committed, jax.pmap(lambda x: x @ x)(jnp.stack([x, x])).shape)

        @jax.jit
        def advance(x, key, step):
            rate = lax.cond(step > 2, lambda: 1.0, lambda: step / 2)
            power = lax.fori_loop(0, step, lambda _, n: 2 * n, 1)
            return x + 1, jax.random.split(key)[1], rate, power

        for step in (1, 3):
            _, key, *numbers = advance(x, jax.random.key(7), step)
            print(jax.random.key_data(key), *numbers)

        large, count = jax.new_ref(x), jax.new_ref(0)

        @jax.jit
        def update():
            large[...] += 1
            count[...] += 1

        update(), update()
        print(count[...])

        offload = jax.jit(lambda x: x * 2, out_shardings=rows.with_memory_kind("pinned_host"))
        print(offload(jax.device_put(x, rows)).sharding)
        print(jax.jit(jnp.matmul).lower(x, x).compile().cost_analysis()["flops"] // 1e9)
    """
    ended, _ = predict(tmp_path, source, "--pod", "v5e:2")
    real = launch("run", "--pod", "v5e:2", "script.py", cwd=tmp_path)
    assert (ended.returncode, real.returncode) == (0, 0), ended.stderr + real.stderr
    assert ended.stdout == real.stdout


def test_a_pod_that_is_too_large_for_xla_to_run_on_is_predicted(tmp_path):
    ended, report = predict(
        tmp_path,
        TRAINING.replace("arange(64.0)", "ones(4096)"),
        "--pod",
        "v5p:16x16x16",
        arguments=["2"],
    )
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.splitlines()[-1] == "3 4096.0 True"
    assert report["prediction"]["step"]["chips"] == 4096


def test_several_pods_are_compared(tmp_path):
    ended, report = predict(tmp_path, TRAINING, "--pod", "v5p:16,v6e:16,v5e:2", arguments=["8"])
    assert ended.returncode == 1
    header, v5p, v6e, v5e = ended.stdout.splitlines()[:4]
    assert header.split()[:3] == ["Pod", "Chips", "Step"]
    for row in (v5p, v6e):
        pod, chips, seconds = row.split()[:3]
        assert chips == "16"
        assert float(seconds) == pytest.approx(
            report["pods"][pod]["prediction"]["step_seconds"], 1e-3
        )
    assert v5e.split(maxsplit=1) == ["v5e:2", "out of memory"]


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_kernel_takes_the_same_time_without_its_data(name):
    function, args = WORKLOADS[name].build()
    with drypod.profile() as profile:
        jax.block_until_ready(function(*args))
    without = drypod.predict(function, *args)
    for figure in ("device_seconds", "energy_joules", "matrix_utilization", "memory_utilization"):
        assert without[figure] == pytest.approx(profile.prediction[figure], rel=1e-3)
    assert without["kernels"][0]["bound_by"] == profile.prediction["kernels"][0]["bound_by"]


def test_a_kernel_that_is_priced_once_counts_for_each_call(capfd):
    def kernel(x, out):
        out[...] = x[...] + 1
        pl.debug_print("unseen")

    x = jax.ShapeDtypeStruct((8192, 128), jnp.float32)
    block = pl.BlockSpec((8, 128), lambda i: (i, 0))
    call = pl.pallas_call(kernel, x, grid=(1024,), in_specs=[block], out_specs=block)
    once = drypod.predict(call, x)
    often = drypod.predict(lambda x: jax.lax.fori_loop(0, 1000, lambda _, x: call(x), x), x)
    [row] = often["kernels"]
    assert row["calls"] == 1000
    assert row["seconds"] == pytest.approx(1000 * once["device_seconds"])
    assert often["device_seconds"] == pytest.approx(row["seconds"])
    assert capfd.readouterr() == ("", "")


def test_scalar_operands_steer_a_kernel_and_unknown_routing_is_balanced():
    tokens, experts = (
        jax.ShapeDtypeStruct((4096, 1024), BF16),
        jax.ShapeDtypeStruct((8, 1024, 1024), BF16),
    )
    gmm = jax.jit(megablox.gmm)

    def flops(function, *args):
        prediction = drypod.predict(function, *args)
        return prediction["kernels"][0]["flops"] / (2 * 4096 * 1024**2), " ".join(
            prediction["notes"]
        )

    assert flops(gmm, tokens, experts, np.full(8, 512, np.int32))[0] == 1
    assert flops(gmm, tokens, experts, np.full(8, 128, np.int32))[0] == 1 / 4
    assert (
        "taken to be zeros" in flops(gmm, tokens, experts, jax.ShapeDtypeStruct((8,), "int32"))[1]
    )

    def routed(tokens, experts):
        choices = jax.lax.top_k(tokens @ experts[0, :, :8], 1)[1].ravel()
        return gmm(tokens[choices.argsort()], experts, jnp.bincount(choices, length=8))

    share, notes = flops(routed, tokens, experts)
    # Each boundary between two experts cuts one of the 32 tiles of rows.
    assert share == (32 + 7) / 32
    assert "balanced" in notes


def test_a_kernel_that_needs_its_data_gets_no_time(tmp_path):
    source = """
        import drypod, jax, jax.numpy as jnp
        from jax.experimental import pallas as pl
        from jax.experimental.pallas import tpu as pltpu

        def kernel(x, out, sem):
            pl.semaphore_signal(sem, x[...].max())
            pl.semaphore_wait(sem, 1)
            out[...] = x[...]

        x = jnp.ones((8, 128), int)
        call = pl.pallas_call(kernel, x, scratch_shapes=[pltpu.SemaphoreType.REGULAR])
        call(x)
        try:
            drypod.predict(call, x)
        except ValueError as error:
            print(error)
    """
    ended, report = predict(tmp_path, source, "--pod", "v5e:1")
    assert ended.stdout.startswith("The kernel kernel failed without data")
    assert ended.stdout.strip() in report["prediction"]["notes"]
    assert not report["prediction"]["kernels"]


def test_a_failed_call_gets_no_time():
    def kernel(x, out, sem):
        pl.semaphore_wait(sem, 1)

    x = jnp.ones((8, 128))
    call = pl.pallas_call(kernel, x, scratch_shapes=[pltpu.SemaphoreType.REGULAR])
    with drypod.profile() as profile, pytest.raises(jax.errors.JaxRuntimeError):
        jax.jit(lambda x: call(x @ x.T @ x))(x).block_until_ready()
    assert [finding["kind"] for finding in drypod.take_findings()] == ["deadlock"]
    assert (profile.prediction["device_seconds"], profile.prediction["failed_calls"]) == (0, 1)


@pytest.mark.parametrize("semantics", ["arbitrary", "parallel"])
def test_an_idle_second_core_is_pointed_out(semantics):
    def kernel(x, out):
        out[...] = jnp.dot(x[...], x[...], precision="highest")

    x = jax.ShapeDtypeStruct((8192, 512), jnp.float32)
    block = pl.BlockSpec((512, 512), lambda i: (i, 0))
    params = pltpu.CompilerParams(dimension_semantics=[semantics])
    call = pl.pallas_call(
        kernel, x, grid=(16,), in_specs=[block], out_specs=block, compiler_params=params
    )
    advice = " ".join(drypod.predict(call, x)["advice"])
    assert ("second TensorCore idle" in advice) == (semantics == "arbitrary")


def test_stablehlo_is_predicted_as_its_function_is(tmp_path):
    mesh = jax.make_mesh((8,), ("k",), axis_types=(jax.sharding.AxisType.Auto,))
    shapes = [
        jax.ShapeDtypeStruct((8192, 8192), BF16, sharding=jax.NamedSharding(mesh, spec))
        for spec in (jax.P(None, "k"), jax.P("k"))
    ]
    exported = jax.export.export(jax.jit(jnp.matmul))(*shapes)
    (tmp_path / "text.mlir").write_text("\ufeff" + exported.mlir_module(), newline="\r\n")
    (tmp_path / "portable.MLIRBC").write_bytes(exported.mlir_module_serialized)
    expected = drypod.predict(jnp.matmul, *shapes)["step_seconds"]
    for name in ("text.mlir", "portable.MLIRBC"):
        ended = launch("predict", "--pod", "v5p:8", "--report", "r.json", name, cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
        assert (
            json.loads((tmp_path / "r.json").read_text())["prediction"]["step_seconds"] == expected
        )

    ended = launch("predict", "--pod", "v5p:4", "text.mlir", cwd=tmp_path)
    assert ended.returncode == 2
    assert "it is for 8 devices, and the pod has 4" in ended.stderr


def test_stablehlo_with_the_older_shardings_is_partitioned(tmp_path):
    (tmp_path / "forward.mlir").write_text("""
        func.func @main(%x: tensor<4096x1024xbf16> {mhlo.sharding = "{devices=[4,1]0,1,2,3}"},
                        %w: tensor<1024x1024xbf16>) -> tensor<4096x1024xbf16> {
          %y = stablehlo.dot %x, %w
              : (tensor<4096x1024xbf16>, tensor<1024x1024xbf16>) -> tensor<4096x1024xbf16>
          return %y : tensor<4096x1024xbf16>
        }
    """)
    ended = launch("predict", "--pod", "v5e:4", "--report", "r.json", "forward.mlir", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    step = json.loads((tmp_path / "r.json").read_text())["prediction"]["step"]
    assert (step["chips"], step["flops"]) == (4, 2 * 1024**3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import jax", "it is not StableHLO"),
        ("", "it has no function @main"),
        ("func.func @main(%x: tensor<?xf32>) { return }", "it has symbolic shapes"),
    ],
)
def test_a_bad_module_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.mlir").write_text(text)
    ended = launch("predict", "--pod", "v5e:1", "bad.mlir", cwd=tmp_path)
    assert ended.returncode == 2
    assert f"cannot predict bad.mlir: {cause}" in ended.stderr
