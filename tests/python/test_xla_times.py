"""What the timing model predicts for XLA's own ops, on a chip with round figures."""

import functools

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import mesh_utils

BF16, F32 = jnp.bfloat16, jnp.float32
MIB = 1 << 20
# A microsecond is 1,000 rows through a matrix unit, 100 MiB of HBM, 1 MiB on a link, a quarter of
# that to the host, and an eighth between slices. Nothing else takes time. Axes of 4 are rings.
ROUND_CHIP = """
base: "v5e"
name: "round"
vmem_bytes_per_core: 1048576
timing {
  clock_hz: 1e9  network_bytes_per_second: 131.072e9  network_latency_seconds: 0
  tensor_core {
    bf16_flops_per_second: 32.768e12
    vector_ops_per_cycle: 1e6  transcendentals_per_cycle: 1e6  cross_lane_ops_per_cycle: 1e6
  }
  memory { bytes_per_second: 104857.6e9  efficiency: 1 }
  links { bytes_per_second: 1048.576e9  efficiency: 1  hop_seconds: 0  wrap_multiple: 4 }
  xla {
    matrix_efficiency: 1  exposed_share: 0  fusion_seconds: 0  collective_seconds: 0
    interference_share: 0  host_bytes_per_second: 262.144e9
  }
}
"""


@pytest.fixture(scope="module")
def chip_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("chip") / "round.txtpb"
    path.write_text(ROUND_CHIP)
    return path


@pytest.fixture
def use_pod(chip_file):
    before = drypod._session.installed().session.options
    yield lambda pod: drypod.install(pod, chip_file=chip_file)
    drypod._session.select(before)


def array(*shape, dtype=BF16, sharding=None):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def step_of(function, *args):
    return drypod.predict(function, *args)["step"]


def microseconds(function, *args):
    return 1e6 * drypod.predict(function, *args)["device_seconds"]


def per_chip(function, grid, *shapes, **options):
    """The microseconds of a `shard_map`. `grid` holds device ids, along the axes y and x."""
    mesh = jax.sharding.Mesh(np.array(jax.devices())[grid], ("y", "x"))
    spec = jax.P(("y", "x"))
    mapped = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    sharding = jax.NamedSharding(mesh, spec)
    args = [array(mesh.size * rows, *rest, sharding=sharding) for rows, *rest in shapes]
    return microseconds(jax.jit(mapped, compiler_options=options), *args)


def test_a_product_is_padded_to_the_matrix_unit(use_pod):
    use_pod("round:1")
    rows = array(64_000, 128)
    assert microseconds(jnp.dot, rows, array(128, 128)) == pytest.approx(64)
    assert microseconds(jnp.dot, rows, array(128, 136)) == pytest.approx(68)  # as its transpose
    assert microseconds(jnp.dot, array(64_000, 64), array(64, 128)) == pytest.approx(64)
    exact = functools.partial(jnp.dot, precision="highest")
    wide = array(64_000, 128, dtype=F32), array(128, 128, dtype=F32)
    assert microseconds(exact, *wide) == pytest.approx(6 * microseconds(jnp.dot, *wide))


def test_a_fusion_reads_and_writes_each_array_once(use_pod):
    use_pod("round:1")
    x = array(51_200, 1024)  # 100 MiB
    assert microseconds(lambda x: jnp.tanh(x.astype(F32) * 2).astype(BF16) + x, x) == pytest.approx(
        2
    )
    # A softmax reads once for the maxima, once for the sums, and once more to write.
    assert microseconds(jax.nn.softmax, x) == pytest.approx(4, rel=0.01)
    scale = functools.partial(jnp.einsum, "ij,j->ij")
    assert microseconds(scale, x, array(1024)) == pytest.approx(2, rel=0.01)
    update = jax.jit(lambda x, row: lax.dynamic_update_slice(x, row, (7, 0)), donate_argnums=0)
    assert microseconds(update, x, array(512, 1024)) == pytest.approx(0.02)


@pytest.mark.parametrize("trips", [0, 3, 10_000_000])
def test_a_loop_takes_the_time_of_all_its_turns(use_pod, trips):
    use_pod("round:1")

    def loop(x, w):
        return lax.fori_loop(0, trips, lambda _, x: x @ w, x)

    assert microseconds(loop, array(1000, 128), array(128, 128)) == pytest.approx(
        trips, abs=0.01, rel=1e-5
    )


def test_a_loop_of_unknown_length_is_noted():
    def halve(x):
        return lax.while_loop(lambda x: x.sum() > 1, lambda x: x / 2, x)

    notes = drypod.predict(halve, array(256, 256))["notes"]
    assert any("Data decides how long the loop at test_xla_times.py" in note for note in notes)


def test_collectives_take_the_links_that_their_groups_have(use_pod):
    use_pod("round:4x8")
    torus = np.arange(32).reshape(8, 4)
    shard = (4096, 1024)  # 8 MiB

    def gather(axes, grid=torus):
        return per_chip(lambda x: lax.all_gather(x, axes, tiled=True), grid, shard)

    assert gather("x") == pytest.approx(3 * 8 / 2)
    assert gather(("y", "x")) == pytest.approx(31 * 8 / 4)
    # Half of a ring is a line, and every other chip of a ring shares its links with the rest.
    assert gather("x", torus.T.reshape(8, 4)) == pytest.approx(3 * 8)
    assert gather("x", torus.T.reshape(4, 4, 2).swapaxes(1, 2).reshape(8, 4)) == pytest.approx(
        3 * 8
    )

    def along_x(collective, *args, **kwargs):
        return per_chip(lambda x: collective(x, "x", *args, **kwargs), torus, shard)

    assert along_x(lax.psum_scatter, tiled=True) == pytest.approx(6 / 2)
    assert along_x(lax.psum) == pytest.approx(2 * 6 / 2)
    assert along_x(lax.all_to_all, 0, 0, tiled=True) == pytest.approx(8 * 4 / 8, rel=0.1)
    assert along_x(lax.ppermute, [(i, (i + 1) % 4) for i in range(4)]) == pytest.approx(8)
    assert along_x(lax.ppermute, [(i, (i + 2) % 4) for i in range(4)]) == pytest.approx(16)


def test_an_all_gather_hides_behind_a_product_unless_a_flag_forbids(use_pod):
    use_pod("round:4x1")

    def both(shard, x, w):
        return lax.all_gather(shard, "x", tiled=True), x @ w

    time = functools.partial(per_chip, both, [range(4)], (4096, 1024), (20_000, 128), (128, 128))
    assert time() == pytest.approx(20)
    assert time(xla_enable_async_all_gather=False) == pytest.approx(20 + 12)


def test_a_sum_over_slices_sends_each_chips_share_on_the_network(use_pod):
    use_pod("round:4x1+round:4x1")
    assert [device.slice_index for device in jax.devices()] == [0] * 4 + [1] * 4
    devices = mesh_utils.create_hybrid_device_mesh((1, 4), (2, 1))
    grid = np.vectorize(lambda device: device.id)(devices)
    within, between = 2 * 6 / 2, 2 * 1 * 8
    total = per_chip(lambda x: lax.psum(x, ("y", "x")), grid, (4096, 1024))
    assert total == pytest.approx(within + between)


def layers(policy):
    """The gradient of eight layers, whose activations have 64 MiB each."""

    def layer(x, w):
        return jnp.sin(checkpoint_name(x, "input") @ w), None

    def loss(weights, x):
        return lax.scan(jax.checkpoint(layer, policy=policy), x, weights)[0].astype(F32).sum()

    return step_of(jax.grad(loss), array(8, 1024, 1024), array(32_768, 1024))


def test_rematerialisation_trades_products_for_memory(use_pod):
    use_pod("round:1")
    saved = layers(jax.checkpoint_policies.dots_saveable)
    again = layers(jax.checkpoint_policies.nothing_saveable)
    product = 2 * 32_768 * 1024 * 1024
    assert (saved["flops"], again["flops"]) == (3 * 8 * product, 4 * 8 * product)
    freed = saved["memory"]["temporary_bytes"] - again["memory"]["temporary_bytes"]
    assert freed / (64 * MIB) == pytest.approx(8, abs=1.1)
    assert again["memory"]["buffers"][0]["description"].startswith("bf16[8,32768,1024]")


def test_offloaded_arrays_cross_to_the_host_and_back(use_pod):
    use_pod("round:1")

    def layer(x, w):
        return jnp.sin(checkpoint_name(x @ w, "product")), None

    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["product"],
        offload_src="device",
        offload_dst="pinned_host",
    )

    def loss(x, weights):
        return lax.scan(jax.checkpoint(layer, policy=policy), x, weights)[0].astype(F32).sum()

    step = step_of(jax.grad(loss), array(32_768, 1024), array(8, 1024, 1024))
    assert step["memory"]["host_bytes"] / (64 * MIB) == pytest.approx(8, abs=1)
    assert step["memory"]["temporary_bytes"] < 6 * 64 * MIB
    assert 1e6 * step["communication_seconds"] == pytest.approx(2 * 8 * 256)
    # Only the last copy to the host has no product to hide behind.
    assert 1e6 * step["exposed_communication_seconds"] == pytest.approx(256)


def test_equal_results_each_have_their_own_memory():
    step = step_of(lambda x: (x, jnp.zeros_like(x), jnp.zeros_like(x)), array(512, 1024))
    assert step["memory"]["result_bytes"] == 3 * MIB


def test_a_profile_counts_each_launch_as_a_prediction_does():
    function = jax.jit(lambda x: jnp.tanh(x @ x))
    x = jnp.ones((512, 512), BF16)
    for _ in range(3):  # so that it is on JAX's fast path
        function(x)
    with drypod.profile() as profile:
        once = drypod.predict(function, x)
        jax.block_until_ready([function(x) for _ in range(4)])
    assert profile.prediction["executions"] == profile.prediction["step"]["runs"] == 4
    assert profile.prediction["step_seconds"] == pytest.approx(once["device_seconds"])
    assert profile.prediction["device_seconds"] == pytest.approx(4 * once["device_seconds"])
    assert profile.prediction["peak_hbm_bytes"] == 2 * x.nbytes
    assert float(function(x)[0, 0]) == 1


def with_ref(x):
    ref = jax.new_ref(x)
    ref[3] += 1
    return jax.freeze(ref)


def printing(x):
    jax.debug.print("{}", x.sum(), ordered=True)
    return x + 1


PROGRAMS = {
    "callback": lambda x: jax.pure_callback(np.sin, x, x),
    "cholesky": jnp.linalg.cholesky,
    "complex": lambda x: jnp.fft.fft(x) @ x,
    "conditional": lambda x: lax.cond(x[0, 0] > 0, lambda: x @ x, lambda: x),
    "convolution": lambda x: jax.grad(
        lambda k: lax.conv(x.reshape(4, 16, 32, 32), k, (2, 2), "SAME").sum()
    )(x[:16, :144].reshape(16, 16, 3, 3)),
    "cumsum": lambda x: x.cumsum(1),
    "empty": lambda x: (x[:0] @ x, x + 1),
    "gather": lambda x: x[x[0].astype(int)],
    "int4": lambda x: x.astype(jnp.int4),
    "pool": lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2), "VALID"),
    "print": printing,
    "qr": jnp.linalg.qr,
    "ragged_dot": lambda x: lax.ragged_dot(x, jnp.stack([x, x]), jnp.array([100, 156])),
    "random": lambda x: x + jax.random.normal(jax.random.key(0, impl="rbg"), x.shape),
    "ref": with_ref,
    "scatter": lambda x: x.at[x[0].astype(int)].add(x),
    "solve": lambda x: jnp.linalg.solve(x, x),
    "sort": lambda x: (x.argsort(), lax.top_k(x, 4), lax.approx_max_k(x, 4), x.argmax(0)),
    "transpose": lambda x: x.T,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_kind_of_op_takes_time_and_memory(name):
    prediction = drypod.predict(PROGRAMS[name], array(256, 256, dtype=F32))
    assert 1e-6 < prediction["device_seconds"] < 0.1
    assert 256 * 256 * 4 < prediction["peak_hbm_bytes"] < 16 * MIB
