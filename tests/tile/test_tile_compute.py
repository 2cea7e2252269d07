"""The arithmetic of compute kernels, against NumPy."""

import math

import numpy as np
import pytest
from tile_kit import Laid, assert_close, bf16, kernel, random, run, tile_order, tiled, wide

WIDE = "fp32_dest_acc_en: true unpack_to_dest_fp32: [0, 1]"
MATMUL = "matmul_init(0, 1); matmul_tiles(0, 1, 0, 0, 0)"
f32 = np.float32


def compute(body, inputs, result, config="", out=""):
    """Runs `body` with circular buffers 0, 1... over the inputs, and 16 over the result."""
    names = "abc"[: len(inputs)]
    text = "".join(f'tensors {{ name: "{name}" shards {{}} }}\n' for name in names + "y")
    text += "".join(f'cbs {{ index: {i} tensor: "{name}" }}\n' for i, name in enumerate(names))
    text += f'cbs {{ index: 16 tensor: "y" {out} }}\n'
    source = (
        '#include "api/compute/reduce.h"\n'
        "#define STEP(...) tile_regs_acquire(); __VA_ARGS__; tile_regs_commit(); "
        "tile_regs_wait(); pack_tile(0, 16); tile_regs_release();\n"
        f"void kernel_main() {{ compute_kernel_hw_startup(0, 16); copy_init(0);\n{body}\n}}"
    )
    text += kernel(f"compute {{ {config} }}", source=source)
    return run(text, dict(zip(names, inputs, strict=True)), {"y": result}).clean()["y"]


def each(steps, inputs, dtype, config=""):
    """One tile for each of the steps."""
    result = tiled(np.empty((len(steps), 32, 32), dtype))
    return compute("\n".join(f"STEP({step})" for step in steps), inputs, result, config)


def bits(number):
    return int(f32(number).view(np.uint32))


def keep_bits(array, mantissa_bits):
    return (array.astype(f32).view(np.int32) & -(1 << 23 - mantissa_bits)).view(f32).astype(float)


erf = np.vectorize(math.erf)
UNARY = {
    "exp_tile(0)": np.exp,
    "exp_tile_init<true, 0x3E000000>(); exp_tile<true>(0)": lambda x: np.exp(x / 8),
    "exp_tile_init<false, 0x3E000000>(); exp_tile(0)": np.exp,
    "exp_tile<false, true>(0, VectorMode::RC, 0x4000)": lambda x: np.exp(2 * x),
    "expm1_tile(0)": np.expm1,
    "abs_tile(0); log_tile(0)": lambda x: np.log(abs(x)),
    f"abs_tile(0); log_with_base_tile(0, {bits(1 / np.log(2))})": lambda x: np.log2(abs(x)),
    "abs_tile(0); rsqrt_tile(0)": lambda x: abs(x) ** -0.5,
    "recip_tile(0)": np.reciprocal,
    "asin_tile(0)": np.arcsin,
    "acos_tile(0)": np.arccos,
    "atan_tile(0)": np.arctan,
    "sinh_tile(0)": np.sinh,
    "cosh_tile(0)": np.cosh,
    "asinh_tile(0)": np.arcsinh,
    "atanh_tile(0)": np.arctanh,
    "cosh_tile(0); square_tile(0); acosh_tile(0); cosh_tile(0)": lambda x: np.cosh(x) ** 2,
    "cbrt_tile(0)": np.cbrt,
    "erfinv_tile(0); erf_tile(0)": lambda x: x,
    "i0_tile(0)": np.i0,
    "i1_tile(0)": lambda x: (np.i0(x + 1e-5) - np.i0(x - 1e-5)) / 2e-5,
    "gelu_tile(0)": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "silu_tile(0)": lambda x: x / (1 + np.exp(-x)),
    "mish_tile<false>(0)": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "tanh_derivative_tile(0)": lambda x: np.cosh(x) ** -2,
    "sign_tile(0)": np.sign,
    "gtz_tile(0)": lambda x: x > 0,
    f"leaky_relu_tile(0, {bits(0.25)})": lambda x: np.maximum(x, x / 4),
    f"elu_tile(0, {bits(2)})": lambda x: np.where(x < 0, 2 * np.expm1(x), x),
    f"softshrink_tile(0, {bits(0.5)})": lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0),
    f"power_tile(0, {bits(3)})": lambda x: x**3,
    f"rdiv_tile<RoundingMode::Floor>(0, {bits(2)})": lambda x: np.floor(f32(2) / f32(x)),
    f"remainder_tile_init({bits(0.25)}, 0); remainder_tile(0)": lambda x: x % 0.25,
    "round_tile(0, 1)": lambda x: np.round(x, 1),
    "cumsum_tile(0)": lambda x: np.cumsum(x, 0),
    "cumsum_tile(0, false)": lambda x: np.cumsum(x, 0) + x.sum(0),
    "transpose_dest(0)": np.transpose,
}


def test_functions_of_one_tile():
    x = random(32, 32, dtype=f32)
    got = each([f"copy_tile(0, 0, 0); {call}" for call in UNARY], [tiled(x)], f32, WIDE)
    for (call, function), tile in zip(UNARY.items(), got, strict=True):
        np.testing.assert_allclose(tile, function(wide(x)), 2e-5, 2e-6, err_msg=call)


def test_a_vector_mode_chooses_the_faces():
    x = random(32, 32, dtype=f32)
    calls = {
        "recip_tile(0, VectorMode::{})": 1 / x,
        "exp_tile(0, VectorMode::{})": np.exp(x),
        "sigmoid_tile<VectorMode::{}>(0)": 1 / (1 + np.exp(-x)),
        "fill_tile(1, 0.5f); binary_max_tile(0, 1, 0, VectorMode::{})": np.maximum(x, 0.5),
    }
    faces = {"RC": np.s_[:], "R": np.s_[:16], "C": np.s_[:, :16], "RC_custom": np.s_[:16, :16]}
    cases = {}
    for call, result in calls.items():
        for mode, changed in faces.items():
            want = cases[f"copy_tile(0, 0, 0); {call.format(mode)}"] = x.copy()
            want[changed] = result[changed]
    for (call, want), tile in zip(cases.items(), each(cases, [tiled(x)], f32, WIDE), strict=True):
        np.testing.assert_allclose(tile, want, 2e-5, err_msg=call)


INTEGER = {
    "add_int_tile<DataFormat::Int32>(0, 1, 0)": np.add,
    "mul_int_tile<DataFormat::Int32>(0, 1, 0)": np.multiply,
    "div_int32_floor_tile(0, 1, 0)": np.floor_divide,
    "remainder_int32_tile(0, 1, 0)": np.remainder,
    "fmod_int32_tile(0, 1, 0)": np.fmod,
    "gcd_tile(0, 1, 0)": np.gcd,
    "lcm_tile(0, 1, 0)": np.lcm,
    "bitwise_xor_binary_tile(0, 1, 0)": np.bitwise_xor,
    "lt_int_tile<DataFormat::Int32>(0, 1, 0)": np.less,
    "lt_int_tile<DataFormat::UInt32>(0, 1, 0)": lambda x, y: x.view("u4") < y.view("u4"),
    "right_shift_tile(0, 3)": lambda x, y: x >> 3,
    "gtz_tile_int32(0); where_tile<DataFormat::Int32>(0, 1, 0, 0)": lambda x, y: (x > 0) * y,
}


def test_functions_of_integers():
    x, y = (random(32, 32, dtype=np.int32, low=-30000, high=30000, seed=i) | 2 for i in (0, 1))
    steps = [f"copy_tile(0, 0, 0); copy_tile(1, 0, 1); {call}" for call in INTEGER]
    steps += [
        f"copy_tile(0, 0, 0); sfpu_reduce<PoolType::{pool}, DataFormat::Int32, ReduceDim::{way}>(0)"
        for pool, way in [("SUM", "REDUCE_COL"), ("MIN", "REDUCE_ROW")]
    ]
    *got, sums, least = each(steps, [tiled(x), tiled(y)], np.int32, WIDE)
    for (call, function), tile in zip(INTEGER.items(), got, strict=True):
        np.testing.assert_array_equal(tile, function(x, y), call)
    np.testing.assert_array_equal(sums[0], x.sum(0))
    np.testing.assert_array_equal(least[:, 0], x.min(1))


def test_the_matrix_unit():
    a, b = random(32, 32), random(32, 32, seed=1)
    x, y = wide(a), wide(b)
    swapped = np.block([[x[:16, :16], x[16:, :16]], [x[:16, 16:], x[16:, 16:]]])

    def reusing(source):
        how = f"<EltwiseBinaryReuseDestType::DEST_TO_{source}>"
        return (
            "copy_init(0); copy_tile(0, 0, 0);"
            f"sub_reuse_dest_init{how}(1); sub_reuse_dest_tiles{how}(1, 0, 0)"
        )

    cases = {
        "add_init(0, 1); add_tiles(0, 1, 0, 0, 0)": x + y,
        "mul_init(0, 1); mul_tiles(0, 1, 0, 0, 0)": x * y,
        "sub_bcast_rows_init(0, 1); sub_tiles_bcast_rows(0, 1, 0, 0, 0)": x - y[:1],
        "add_bcast_rows_init(0, 1); add_tiles_bcast_rows(0, 1, 0, 0, 0, 19)": x + y[19],
        "mul_bcast_cols_init(0, 1); mul_tiles_bcast_cols(0, 1, 0, 0, 0)": x * y[:, :1],
        "add_bcast_scalar_init(0, 1); add_tiles_bcast_scalar(0, 1, 0, 0, 0)": x + y[0, 0],
        reusing("SRCA"): x - y,
        reusing("SRCB"): y - x,
        "copy_init(0); copy_tile(0, 0, 0); add_init(0, 1, true); add_tiles(0, 1, 0, 0, 0)": (
            2 * x + y
        ),
        f"{MATMUL}; matmul_tiles(1, 0, 0, 0, 0)": x @ y + y @ x,
        "matmul_init(0, 1, true); matmul_tiles(0, 1, 0, 0, 0)": x @ y.T,
        "transpose_init(0); transpose_tile(0, 0, 0)": x.T,
        "transpose_init(0); copy_tile(0, 0, 0)": x.T,
        "copy_init(0, true); copy_tile(0, 0, 0)": swapped,
        "copy_init(0, true, true); copy_tile(0, 0, 0)": x.T,
        "copy_init(0); copy_tile(0, 0, 0); pack_relu_config(ReluConfig::zero())": np.maximum(x, 0),
    }
    got = each(cases, [tiled(a), tiled(b)], f32, WIDE)
    for (call, want), tile in zip(cases.items(), got, strict=True):
        np.testing.assert_allclose(tile, want, 1e-5, 1e-5, err_msg=call)


def test_reductions_scale_accumulate_and_zero_the_rest():
    a, scaler = random(2, 32, 32), np.zeros((32, 32), bf16)
    scaler[[0, 16]] = 0.5
    steps, want = [], []
    for pool, fold in [("SUM", np.sum), ("MAX", np.max)]:
        for way, axes, place, scale in [
            ("ROW", (0, 2), np.s_[:, 0], 0.5),
            ("COL", (0, 1), np.s_[0], 0.5),
            ("SCALAR", None, np.s_[0, 0], 0.25),
        ]:
            kind = f"<PoolType::{pool}, ReduceDim::REDUCE_{way}>"
            tiles = "".join(f"reduce_tile{kind}(0, 1, {i}, 0, 0);" for i in (0, 1))
            steps.append(f"reduce_init{kind}(0, 1, 16); {tiles}")
            want.append(np.zeros((32, 32)))
            want[-1][place] = scale * fold(wide(a), axes)
    np.testing.assert_allclose(each(steps, [tiled(a), tiled(scaler)], f32, WIDE), want, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("phases", "name"), list(enumerate(["LoFi", "HiFi2", "HiFi3", "HiFi4"], 1))
)
def test_fidelity_decides_which_partial_products_count(phases, name):
    left, right = random(32, 32), random(32, 32, seed=1)
    high_b, high_a = keep_bits(left, 6), keep_bits(right, 4)
    low_b, low_a = wide(left) - high_b, wide(right) - high_a
    parts = [high_b @ high_a, high_b @ low_a, low_b @ high_a, low_b @ low_a]
    config = f"math_fidelity: {name} fp32_dest_acc_en: true"
    [got] = each([MATMUL], [tiled(left), tiled(right)], f32, config)
    np.testing.assert_allclose(got, sum(parts[:phases]), 0, 2e-6)


@pytest.mark.parametrize(("config", "kept"), [("", 7), ("fp32_dest_acc_en: true", 10), (WIDE, 23)])
def test_the_unpacker_drops_the_low_bits_of_an_f32(config, kept):
    x = random(32, 32, dtype=f32)
    [got] = each(["copy_tile(0, 0, 0)"], [tiled(x)], f32, config)
    np.testing.assert_array_equal(got, keep_bits(x, kept))


def test_the_packer_rounds_ties_away_from_zero():
    x = np.resize(f32([1 + 2**-8, -1 - 2**-8, 1 + 2**-9, 1 + 3 * 2**-8]), (32, 32))
    [got] = each(["copy_tile(0, 0, 0)"], [tiled(x)], bf16, WIDE)
    np.testing.assert_array_equal(wide(got[0, :4]), [1 + 2**-7, -1 - 2**-7, 1, 1 + 2**-6])


@pytest.mark.parametrize("width", [8, 4])
def test_the_packer_makes_block_floats(width):
    x = random(32, 32, dtype=f32) * 2 ** (np.arange(32, dtype=f32)[:, None] - 9)
    blocks = wide(tile_order(x)).reshape(64, 16)
    exponents = np.floor(np.log2(abs(blocks).max(1, keepdims=True)))
    codes = np.minimum(np.floor(abs(blocks) * 2 ** (6 - exponents) + 0.5), 127).astype(np.uint8)
    codes = codes >> 8 - width
    codes = (codes | ((blocks < 0) & (codes > 0)) << width - 1).ravel()
    want = [*(exponents.ravel() + 127), *(codes if width == 8 else codes[::2] | codes[1::2] << 4)]

    got = compute(
        "STEP(copy_tile(0, 0, 0))",
        [tiled(x)],
        np.empty(len(want), np.uint8),
        WIDE + " bfp8_pack_precise: true",
        out=f"data_format: Bfp{width}_b",
    )
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("width", [8, 4])
def test_the_unpacker_reads_what_the_host_made(width):
    x = random(32, 32, low=-7.9, high=7.9, dtype=np.int32).astype(f32) / 4
    x[:, ::16] = 1.75
    [got] = each(["copy_tile(0, 0, 0)"], [Laid(x, f"bfp{width}")], f32)
    np.testing.assert_array_equal(got, x)


@pytest.mark.parametrize(
    "call",
    [
        "untilize_init(0); untilize_block(0, 4, 16)",
        "pack_untilize_init<4>(0, 16); pack_untilize_block<4>(0, 1, 16)",
        "pack_untilize_init<2, 4>(0, 16); pack_untilize_block<2, 4>(0, 1, 16, 0); "
        "cb_pop_front(0, 2); pack_untilize_block<2, 4>(0, 1, 16, 1)",
        "fast_untilize_init<4>(0, 16); fast_untilize_block<4>(0, 16)",
    ],
)
def test_untilize(call):
    x = random(32, 128)
    np.testing.assert_array_equal(compute(call + ";", [tile_order(x)], x), x)


def test_a_narrow_dst_holds_eight_tiles_and_rounds_its_sums():
    a, b = random(32, 32), random(32, 32, seed=1)
    steps = ["matmul_init(0, 1); matmul_tiles(0, 1, 0, 0, 7); copy_dest_values(7, 0)"]
    [got] = each(steps, [tiled(a), tiled(b)], f32)
    np.testing.assert_array_equal(got, got.astype(bf16).astype(f32))
    assert_close(got, wide(a) @ wide(b), 2**-8)
