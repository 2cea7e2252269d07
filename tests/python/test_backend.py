"""The `tpu` backend: what JAX sees of it, and what lowers only for a TPU."""

import threading

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.compute_on import compute_on
from jax.experimental.layout import Format, Layout
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, error_of, like, run_script

BLOCK = np.arange(8 * 128, dtype=np.float32).reshape(8, 128)


def add_one(x):
    def kernel(source, target):
        target[...] = source[...] + 1

    return pl.pallas_call(kernel, like(x))(x)


def on_chips(fn, count):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:count]), "i")
    spec = jax.P("i")
    return jax.jit(jax.shard_map(fn, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))


def test_the_cpu_is_another_backend():
    [host], chip = jax.devices("cpu"), jax.devices("tpu")[3]
    assert (jax.default_backend(), host.platform, chip.platform) == ("tpu", "cpu", "tpu")
    assert not hasattr(host, "coords") and chip.coords == [1, 1, 0]
    assert repr(chip) == "TpuDevice(id=3, process_index=0, coords=(1,1,0), core_on_chip=0)"
    assert chip.default_memory().platform == "tpu"

    choose = jax.jit(lambda x: lax.platform_dependent(x, tpu=add_one, default=lambda x: x - 1))
    there = choose(jax.device_put(BLOCK, chip))
    assert there.platform() == "tpu"
    assert_close(there, BLOCK + 1)
    assert_close(choose(jax.device_put(there, host)), BLOCK)


def test_an_exported_kernel_is_a_tpus_and_runs():
    exported = jax.export.export(jax.jit(add_one))(BLOCK)
    assert exported.platforms == ("tpu",) and "tpu_custom_call" in exported.mlir_module()
    assert_close(exported.call(BLOCK), BLOCK + 1)


def test_compiling_leaves_the_lowered_module_as_it_was():
    lowered = jax.jit(lambda x: add_one(x) @ x.T).lower(BLOCK)
    text = lowered.as_text()
    lowered.compile()
    assert lowered.as_text() == text


def test_the_tpus_compiler_options_are_taken_and_nonsense_is_not():
    options = {"xla_tpu_scoped_vmem_limit_kib": 65536, "xla_enable_async_all_gather": True}
    assert_close(jax.jit(add_one, compiler_options=options)(BLOCK), BLOCK + 1)
    with pytest.raises(jax.errors.JaxRuntimeError, match="nonsense"):
        jax.jit(add_one, compiler_options={"nonsense": 1})(BLOCK)


def test_callbacks_and_prints(capsys):
    def step(x):
        jax.debug.print("sum {}", x.sum(), ordered=True)
        return jax.pure_callback(np.negative, like(x), add_one(x))

    assert_close(jax.jit(step)(BLOCK), -BLOCK - 1)
    jax.effects_barrier()
    assert capsys.readouterr().out == f"sum {BLOCK.sum()}\n"


def test_linear_algebra():
    a = np.random.default_rng(0).normal(size=(2, 6, 6)).astype(np.float32)
    square = a @ a.mT + np.eye(6, dtype=np.float32)
    assert_close(jnp.linalg.solve(square, a), np.linalg.solve(square, a), 1e-4)
    assert_close(jnp.linalg.eigvalsh(square), np.linalg.eigvalsh(square), 1e-4)
    assert_close(jnp.linalg.cholesky(square), np.linalg.cholesky(square), 1e-4)
    assert_close(jnp.abs(jnp.linalg.qr(a).R), np.abs(np.linalg.qr(a).R), 1e-4)


def test_approximate_top_k_is_exact():
    rows = np.arange(2 * 8192, dtype=np.float32).reshape(2, -1)
    assert_close(lax.approx_max_k(rows, 3)[0], rows[:, :-4:-1])


def test_pinned_buffers_and_asynchronous_collectives():
    from jax._src.lax.parallel import all_to_all_start
    from jax._src.state.primitives import pin, unpin

    def exchange(x):
        return all_to_all_start(x, "i", 1, 0, tiled=True).done()

    assert_close(jax.jit(lambda x: add_one(unpin(pin(x))))(BLOCK), BLOCK + 1)
    assert_close(on_chips(exchange, 2)(BLOCK), np.concatenate(np.split(BLOCK, 2, axis=1)))


def test_ragged_dot_and_its_gradient():
    rng = np.random.default_rng(1)
    x, w = (rng.integers(-4, 4, shape).astype(np.float32) for shape in ((8, 4), (3, 4, 5)))
    sizes = np.array([3, 0, 5], np.int32)

    def plain(x, w):
        return jnp.einsum("rk,rkn->rn", x, w[np.repeat(np.arange(3), sizes)])

    def both(product):
        return jax.value_and_grad(lambda x, w: (product(x, w) * np.arange(5)).sum(), (0, 1))(x, w)

    assert_close(both(lambda x, w: lax.ragged_dot(x, w, sizes)), both(plain))


def test_a_group_of_a_ragged_dot_has_the_bits_of_its_own_product():
    rng = np.random.default_rng(2)
    x, w = (rng.normal(size=shape).astype(np.float32) for shape in ((64, 128), (4, 128, 128)))
    grouped = lax.ragged_dot(x, w, np.full(4, 16, np.int32))
    np.testing.assert_array_equal(grouped[16:32], jnp.dot(x[16:32], w[1]))


def test_ragged_all_to_all():
    """Chip i sends i + 1 rows to chip 0, and its last row to chip 1."""
    exchange = on_chips(lambda *operands: lax.ragged_all_to_all(*operands, axis_name="i"), 2)
    rows = np.array([[10], [11], [12], [20], [21], [22]])
    starts, sizes, targets, arriving = np.array(
        [[0, 2, 0, 2], [1, 1, 2, 1], [3, 0, 0, 2], [1, 2, 1, 1]]
    )
    received = exchange(rows, np.full((8, 1), -1), starts, sizes, targets, arriving)
    assert received.ravel().tolist() == [20, 21, -1, 10, 12, -1, 22, -1]


def test_arrays_go_to_the_host_and_back():
    chip = jnp.zeros(()).sharding
    host = chip.with_memory_kind("pinned_host")
    step = jax.jit(lambda x: add_one(jax.device_put(x, chip)), out_shardings=host)
    result = step(jax.device_put(BLOCK, host))
    assert result.sharding.memory_kind == "pinned_host"
    assert_close(result, BLOCK + 1)


def test_a_tiled_layout_is_taken():
    layout = Layout(major_to_minor=(1, 0), tiling=((8, 128),))
    wanted = Format(layout, jnp.zeros(()).sharding)
    result = jax.jit(add_one, out_shardings=wanted)(BLOCK)
    assert result.format.layout.major_to_minor == (1, 0)
    assert_close(jax.jit(add_one, in_shardings=wanted)(result), BLOCK + 2)


FINE = np.float32(1 + 2**-10 + 2**-20)


@pytest.mark.parametrize(
    ("precision", "kept"),
    [
        (None, 1),
        ("high", 1 + 2**-10),
        ("highest", FINE),
        ("BF16_BF16_F32", 1),
        ("BF16_BF16_F32_X3", 1 + 2**-10),
        ("BF16_BF16_F32_X6", FINE),
    ],
)
def test_products_round_as_their_precision_says(precision, kept):
    x, one = np.full((8, 8), FINE), np.eye(8, dtype=np.float32)
    assert jnp.matmul(x, one, precision=precision)[0, 0] == kept


@pytest.mark.parametrize(("precision", "kept"), [(None, 1), ("highest", FINE)])
def test_so_do_complex_and_ragged_products_and_convolutions(precision, kept):
    x, one = np.full((8, 8), FINE), np.eye(8, dtype=np.float32)
    assert jnp.matmul(one * 1j, x + 0j, precision=precision)[0, 0] == kept * 1j
    assert lax.conv(x[None], one[..., None], (1,), "VALID", precision)[0, 0, 0] == kept
    assert lax.ragged_dot(x, one[None], np.array([8], np.int32), precision)[0, 0] == kept


def test_the_host_and_outer_products_keep_their_bits():
    x, one = np.full((8, 8), FINE), np.eye(8, dtype=np.float32)
    on_host = (
        compute_on("device_host")(jax.jit(jnp.matmul))
        if jax.__version_info__ < (0, 11)
        else compute_on(
            jnp.matmul, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device
        )
    )
    assert jax.jit(on_host)(x, one)[0, 0] == FINE
    assert jnp.matmul(jax.device_put(x, jax.devices("cpu")[0]), one)[0, 0] == FINE
    assert jnp.einsum("i,j->ij", x[0], one[0])[0, 0] == FINE


def test_products_of_mixed_types():
    x, w = np.full((4, 4), 3, jnp.bfloat16), np.full((4, 4), 2, np.int8)
    assert_close(lax.dot(x, w, preferred_element_type=np.float32), np.full((4, 4), 24.0))
    assert lax.dot(x.astype(np.float16), x.astype(np.float16)).dtype == np.float16


def test_subnormals_are_flushed():
    tiny = np.full((8, 128), 1e-30, np.float32)
    assert not jax.jit(jnp.multiply)(tiny, np.float32(1e-10)).any()


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.int32, jnp.int8])
def test_an_empty_array_is_undefined_in_a_kernel(dtype):
    def kernel(source, target):
        target[...] = source[...]

    half = lax.empty((64, 128), dtype).at[:32].set(1)
    copy = pl.pallas_call(kernel, jax.ShapeDtypeStruct((32, 128), dtype))
    assert_close(copy(half[:32]), np.ones((32, 128)))
    copy(half[32:])
    assert [finding["kind"] for finding in drypod.take_findings()] == ["uninitialized-read"]


def test_what_one_kernel_leaves_unwritten_is_undefined_in_the_next():
    def write_half(out):
        out[:8] = jnp.zeros((8, 128), jnp.int32)

    def index_by(row):
        def kernel(table, out):
            out[...] = table[pl.ds(table[row, 0] % 2, 1)]

        return pl.pallas_call(kernel, jax.ShapeDtypeStruct((1, 128), jnp.int32))

    table = pl.pallas_call(write_half, jax.ShapeDtypeStruct((16, 128), jnp.int32))()
    assert [finding["severity"] for finding in drypod.take_findings()] == ["warning"]
    assert_close(index_by(0)(table), np.zeros((1, 128)))
    assert error_of(index_by(8), table)["kind"] == "uninitialized-read"


def test_filling_a_part_of_an_empty_array_in_place_is_fine():
    def kernel(source, _, target):
        pltpu.sync_copy(source, target.at[:8])

    anywhere = pl.BlockSpec(memory_space=pl.ANY)
    empty = lax.empty((16, 128), jnp.float32)
    fill = pl.pallas_call(
        kernel,
        like(empty),
        in_specs=[pl.BlockSpec(), anywhere],
        out_specs=anywhere,
        input_output_aliases={1: 0},
    )
    assert_close(fill(BLOCK, empty)[:8], BLOCK)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_threads_share_the_chips(is_compiled):
    ring = [(i, (i + 1) % 4) for i in range(4)]
    step = on_chips(lambda x: lax.ppermute(add_one(x), "i", ring), 4)
    start, results = np.zeros((32, 128), np.float32), []
    if is_compiled:
        step = step.lower(step(start)).compile()

    def work():
        x = start
        for _ in range(60):
            x = step(x)
        results.append(np.asarray(x).max())

    work()
    threads = [threading.Thread(target=work, daemon=True) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(timeout=60)
    assert results == [60] * 7


def test_the_persistent_cache_serves_kernels(tmp_path):
    source = f"""
        import jax, numpy as np
        from test_backend import BLOCK, add_one
        jax.config.update("jax_compilation_cache_dir", {str(tmp_path / "cache")!r})
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        hits = []
        jax.monitoring.register_event_listener(lambda event, **_: hits.append("hits" in event))
        print(np.asarray(jax.jit(add_one)(BLOCK))[0, 1], any(hits))
    """
    runs = [run_script(tmp_path, source, "--pod", "v5e:1") for _ in range(2)]
    assert [run.stdout for run in runs] == ["2.0 False\n", "2.0 True\n"], runs[1].stderr


@pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="this JAX refuses such a shard_map")
def test_a_kernel_whose_shard_map_lost_its_axes_to_a_vmap_runs_on_each_chip():
    mesh = jax.make_mesh((4,), ("batch",), (jax.sharding.AxisType.Explicit,))
    whole = jax.P(None, None)

    @jax.shard_map(mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    def double(x):
        return pl.pallas_call(lambda x, out: out.set(2 * x[...]), like(x))(x)

    with jax.set_mesh(mesh):
        rows = jax.device_put(np.arange(4, dtype=np.float32), jax.P("batch"))
        result = jax.jit(jax.vmap(lambda row: row + double(jnp.ones((8, 128)))))(rows)
    np.testing.assert_array_equal(np.asarray(result)[:, 0, 0], [2, 3, 4, 5])
