"""A chip's HBM, and compiling for pods that are not there."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from drypod._xla.footprint import padded_bytes
from jax.experimental import pallas as pl
from jax.experimental import topologies
from kit import run_script
from test_backend import add_one

GIB = 1 << 30


def rows_of(name, **settings):
    chips = topologies.get_topology_desc(name, platform="tpu", **settings).devices
    return jax.NamedSharding(jax.sharding.Mesh(np.array(chips), "i"), jax.P("i"))


@pytest.mark.parametrize(
    ("shape", "bits", "size"),
    [
        ((), 32, 512),
        ((1025,), 32, 2048 * 4),
        ((9, 129), 32, 16 * 256 * 4),
        ((3, 128), 32, 4 * 128 * 4),
        ((1024, 3), 32, 4 * 1024 * 4),  # transposed
        ((1, 128), 16, 2 * 128 * 2),
        ((5, 8, 128), 8, 5 * 8 * 128),
        ((0, 7), 32, 0),
    ],
)
def test_padding(shape, bits, size):
    assert padded_bytes(shape, bits) == size


def test_an_analysis_counts_padding_donation_and_temporaries():
    x = jax.ShapeDtypeStruct((100, 100), jnp.float32)
    analysis = (
        jax.jit(lambda x, y: add_one(add_one(x)) + y, donate_argnums=1)
        .lower(x, x)
        .compile()
        .memory_analysis()
    )
    one = 104 * 128 * 4
    assert (analysis.argument_size_in_bytes, analysis.output_size_in_bytes) == (2 * one, one)
    assert analysis.alias_size_in_bytes == one
    assert 2 * one <= analysis.temp_size_in_bytes < 3 * one


def test_statistics_follow_the_arrays():
    chip = jax.devices()[5]
    before = chip.memory_stats()
    x = jax.device_put(np.zeros((100, 100), np.float32), chip)
    assert x.addressable_shards[0].data.shape == x.shape  # A view is not counted again.
    assert chip.memory_stats()["bytes_in_use"] - before["bytes_in_use"] == 104 * 128 * 4
    assert 90 * GIB < before["bytes_limit"] <= 96 * GIB
    assert jax.devices("cpu")[0].memory_stats() is None


def test_a_program_that_cannot_fit_is_refused_and_one_that_fuses_is_not():
    vector = jax.ShapeDtypeStruct((1 << 18,), jnp.float32)
    with pytest.raises(
        jax.errors.JaxRuntimeError,
        match=r"(?s)^RESOURCE_EXHAUSTED.*256 GiB  f32\[262144,262144\], result 0",
    ):
        jax.jit(jnp.outer).lower(vector, vector).compile()
    jax.jit(lambda x, y: jnp.outer(x, y).max(axis=0)).lower(vector, vector).compile()


def test_a_kernels_result_counts_with_its_padding():
    def kernel(out):
        out[...] = jnp.zeros(out.shape)

    column = jax.ShapeDtypeStruct((1 << 28, 1), jnp.float32)
    fill = pl.pallas_call(
        kernel, column, grid=(1 << 18,), out_specs=pl.BlockSpec((1024, 1), lambda i: (i, 0))
    )
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"128 GiB  f32\[268435456,1\], a kernel's"
    ):
        jax.jit(lambda: fill().sum()).lower().compile()


def test_arrays_that_do_not_fit_together_are_refused(tmp_path):
    (tmp_path / "small.txtpb").write_text(
        'base: "v5e" name: "small" hbm_bytes_per_device: 10485760'
    )
    source = """
        import jax, numpy as np, pytest
        four = np.zeros((1024, 1024), np.float32)
        step, update = jax.jit(lambda x: x + 1), jax.jit(lambda x: x + 1, donate_argnums=0)
        first = step(jax.device_put(four))
        second = step(first)
        for attempt in (lambda: step(first), lambda: jax.device_put(four.copy())):
            with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED.*8 MiB of 10"):
                attempt()
        second = update(update(second))
        jax.device_put(four, first.sharding.with_memory_kind("pinned_host"))
        del first
        print(np.asarray(step(second))[0, 0])
    """
    ended = run_script(
        tmp_path, source, "--chip-file", tmp_path / "small.txtpb", "--pod", "small:1"
    )
    assert ended.stdout == "5.0\n", ended.stderr


@pytest.mark.parametrize(
    ("name", "slices", "devices", "kind"),
    [
        ("v4:2x2x4", 1, 16, "TPU v4"),
        ("v5e:16x16", 2, 512, "TPU v5 lite"),
        ("v6e:2x4", 1, 8, "TPU v6 lite"),
        ("tpu7x:2x2x1", 1, 8, "TPU7x"),
        ("v5p:16x20x28", 1, 8960, "TPU v5"),
    ],
)
def test_a_kernel_compiles_for_an_absent_pod(name, slices, devices, kind):
    jnp.zeros(8).block_until_ready()
    threads = len(os.listdir("/proc/self/task"))
    rows = rows_of(name, num_slices=slices)
    last = rows.mesh.devices[-1]
    assert (rows.num_devices, last.device_kind, last.slice_index) == (devices, kind, slices - 1)
    step = jax.shard_map(
        add_one, mesh=rows.mesh, in_specs=rows.spec, out_specs=rows.spec, check_vma=False
    )
    x = jax.ShapeDtypeStruct((8 * devices, 128), jnp.float32, sharding=rows)
    compiled = jax.jit(lambda x: step(x) - x.mean(axis=0)).lower(x).compile()
    assert compiled.memory_analysis().argument_size_in_bytes == 8 * 128 * 4
    assert len(os.listdir("/proc/self/task")) < threads + 64


def test_an_absent_pod_has_its_own_chips_memory():
    x = jax.ShapeDtypeStruct((4 << 16, 1 << 16), jnp.float32, sharding=rows_of("v5e:2x2"))
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"at least 32 GiB on each chip, which has 16 GiB"
    ):
        jax.jit(jnp.tanh).lower(x).compile()
    with pytest.raises(ValueError, match="v9"):
        rows_of("v9:2x2")
