"""Convolutions, and kernels that drive the matrix units by hand."""

import functools
import pathlib
import sys

import drypod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src import test_util
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, error_of, in_kernel, launch, like, lines_of, marked_lines, needs
from workloads import noise

F32, BF16 = jnp.float32, jnp.bfloat16
CONVOLUTIONS = {
    "same": ((2, 8, 6, 5), (3, 3, 5, 7), ("NHWC", "HWIO", "NHWC"), {"padding": "SAME"}),
    "strided and dilated": (
        (2, 4, 9, 11),
        (6, 4, 2, 3),
        ("NCHW", "OIHW", "CNWH"),
        {
            "window_strides": (2, 1),
            "padding": ((1, 2), (-1, 0)),
            "lhs_dilation": (2, 1),
            "rhs_dilation": (1, 3),
        },
    ),
    "feature groups": ((2, 9, 6), (3, 2, 12), ("NWC", "WIO", "NWC"), {"feature_group_count": 3}),
    "batch groups": ((4, 9, 3), (2, 3, 6), ("NWC", "WIO", "NWC"), {"batch_group_count": 2}),
}


def whole_numbers(shape, dtype=F32, seed=0):
    """Their products and sums are exact."""
    return jnp.round(2 * noise(shape, seed=seed)).astype(dtype)


def convolution(numbers, **options):
    defaults = {"window_strides": (1,) * (len(numbers[0]) - 2), "padding": "VALID"}
    return functools.partial(
        lax.conv_general_dilated, dimension_numbers=numbers, **(defaults | options)
    )


@needs(pltpu, "conv")
@pytest.mark.parametrize(("dtype", "total"), [(F32, F32), (BF16, F32), (jnp.int8, jnp.int32)])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name, dtype, total):
    lhs, rhs, numbers, options = CONVOLUTIONS[name]
    x, y = whole_numbers(lhs, dtype), whole_numbers(rhs, dtype, seed=1)
    convolve = convolution(numbers, preferred_element_type=total, **options)
    assert_close(in_kernel(convolve, x, y), convolve(x.astype(total), y.astype(total)))


@needs(pltpu, "conv")
def test_a_reversed_window_adds_to_an_accumulator():
    x, y, start = whole_numbers((2, 9, 4)), whole_numbers((3, 4, 5)), whole_numbers((2, 7, 5))
    numbers = ("NWC", "WIO", "NWC")
    convolve = functools.partial(pltpu.conv, dimension_numbers=numbers, window_reversal=(True,))
    assert_close(in_kernel(convolve, x, y, start), start + convolution(numbers)(x, y[::-1]))


@needs(pltpu, "conv")
def test_an_undefined_input_spoils_only_the_windows_that_cover_it():
    convolve = convolution(("NWC", "WIO", "NWC"))

    def kernel(first, x, y, out, padded):
        padded[:, 1:] = x[...]
        out[...] = convolve(padded[...], y[...])[:, first : first + 6]

    x, y = whole_numbers((1, 8, 4)), whole_numbers((3, 4, 5))

    def run(first):
        shape, scratch = jax.ShapeDtypeStruct((1, 6, 5), F32), pltpu.VMEM((1, 9, 4), F32)
        return pl.pallas_call(functools.partial(kernel, first), shape, scratch_shapes=[scratch])(
            x, y
        )

    assert_close(run(1), convolve(x, y))
    run(0).block_until_ready()
    [warning] = drypod.take_findings()
    assert "undefined values reach the output out[0, 0:1, 0:5]" in warning["message"]


@needs(pltpu, "matmul_lhs_fifo")
@pytest.mark.parametrize(("dtype", "total"), [(BF16, F32), (jnp.int8, jnp.int32)])
def test_results_leave_a_matrix_unit_in_order(dtype, total):
    def kernel(x, y, out):
        pltpu.matmul_push_rhs(y[...], 1, 0, transpose=True)
        pltpu.matmul_lhs_fifo(x[:32], 0, load_staged_rhs=1)
        pltpu.matmul_lhs_fifo(x[32:], 0)
        out[:16] = pltpu.matmul_pop_fifo((16, 128), total, 0)
        out[16:] = pltpu.matmul_pop_fifo((48, 128), total, 0)

    x, y = whole_numbers((64, 128), dtype), whole_numbers((128, 128), dtype, seed=1)
    want = x.astype(total) @ y.astype(total).T
    assert_close(pl.pallas_call(kernel, like(want))(x, y), want)


def test_a_staging_register_is_pushed_to_once():
    def kernel(x, out):
        pltpu.matmul_push_rhs(x[...], 0, 0)
        pltpu.matmul_push_rhs(x[...], 0, 0)  # here

    x = noise((256, 256))
    error = error_of(pl.pallas_call(kernel, like(x)), x)
    assert "pushed to twice" in error["message"]
    assert marked_lines(kernel) <= lines_of(error)


def accumulate_on_7x():
    def kernel(x, y, out, *accumulators):
        if accumulators:
            add = functools.partial(pltpu.matmul_acc_lhs, accumulators[1])
            pop = functools.partial(pltpu.matmul_pop, accumulators[1])
        else:
            add = functools.partial(pltpu.matmul_acc_lhs, 2, mxu_index=1)
            pop = functools.partial(pltpu.matmul_pop, 2, (16, 256), F32, 1)
        for half in range(2):
            pltpu.matmul_push_rhs(y[half], half, 1)
            add(x[half], load_staged_rhs=half)
        out[0] = pop()
        add(x[0])
        out[1] = pop()

    def with_accumulators(*refs):
        shapes = [pltpu.ACC(1)((16, 256), F32)] * 2 if hasattr(pltpu, "ACC") else []
        pl.run_scoped(functools.partial(kernel, *refs), *shapes)

    x, y = whole_numbers((2, 16, 256)), whole_numbers((2, 256, 256), seed=1)
    want = np.stack([x[0] @ y[0] + x[1] @ y[1], x[0] @ y[1]])
    assert_close(pl.pallas_call(with_accumulators, like(x))(x, y), want)


def test_accumulators_sum_until_they_are_popped():
    source = (
        "import drypod; drypod.install('7x:1'); import test_products as t; t.accumulate_on_7x()"
    )
    ended = launch(pathlib.Path(sys.executable), "-c", source)
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("depth", [128, 300, 1024])
def test_xla_multiplies_as_a_kernel_does(depth):
    x, y = abs(noise((64, depth))), abs(noise((depth, 128), seed=1))
    np.testing.assert_allclose(in_kernel(jnp.dot, x, y), x @ y, rtol=4e-7)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int8])
@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("mk,kn->mn", (700, 130), (130, 530)),
        ("km,nk->mn", (257, 33), (600, 257)),
        ("abkl,lbck->bac", (9, 3, 20, 7), (7, 3, 11, 20)),
        ("k,kn->n", (300,), (300, 70)),
    ],
)
def test_xlas_products_in_any_order_of_dimensions(subscripts, left, right, dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-9, 9, shape) for shape in (left, right))
    sums = np.int32 if dtype == np.int8 else np.float32
    product = jax.jit(lambda x, y: jnp.einsum(subscripts, x, y, preferred_element_type=sums))
    compiled = product.lower(x.astype(dtype), y.astype(dtype)).compile()
    want = np.einsum(subscripts, x, y)
    np.testing.assert_array_equal(compiled(x.astype(dtype), y.astype(dtype)), want)
    assert "drypod_dot" in compiled.as_text()
    assert compiled.cost_analysis()["flops"] >= 2 * max(x.size, y.size, want.size)


class TestsOnJaxsUtilities(test_util.JaxTestCase):
    def test_see_a_tpu_and_its_precision(self):
        assert test_util.is_device_tpu(5, "p")
        x = jnp.full((8, 8), 1 + 2**-10)
        np.testing.assert_array_equal(x @ x, 8)


@pytest.mark.parametrize("shape", [(64,), (1, 64)])
def test_a_matrix_times_a_vector_is_not_rounded(shape):
    x, y = noise((8, 64)), noise(shape, seed=1)
    assert_close(in_kernel(jnp.inner, x, y), np.inner(x, y), 1e-5)


def test_xla_rounds_a_matrix_product_but_not_a_batch_of_dot_products():
    x = jnp.full((128, 128), 1 + 2**-10)
    assert_close(x @ x, np.full((128, 128), 128.0))
    assert_close(jnp.einsum("bd,bd->b", x, x), np.full(128, 128 * (1 + 2**-10) ** 2), 1e-5)
