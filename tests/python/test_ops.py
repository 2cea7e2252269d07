"""Ops inside a kernel give what the same JAX code gives outside one."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import assert_close, in_kernel, like, needs
from workloads import IN_HBM, noise

SHAPE = (16, 256)
F32, BF16, I32, U32 = jnp.float32, jnp.bfloat16, jnp.int32, jnp.uint32


def integers(dtype, seed=0, shape=SHAPE):
    info = jnp.iinfo(dtype)
    return jnp.asarray(np.random.default_rng(seed).integers(info.min, info.max + 1, shape), dtype)


def each(*fns):
    """Stacks several functions into one, so that they share a compilation."""
    return lambda *xs: jnp.concatenate([fn(*xs).astype(xs[0].dtype) for fn in fns])


def check(fn, *arrays, tolerance=0.0):
    assert_close(in_kernel(fn, *arrays), fn(*arrays), tolerance)


COMPARISONS = (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge)


@pytest.mark.parametrize("dtype", [I32, U32])
@pytest.mark.usefixtures("without_refusals")
def test_integer_arithmetic(dtype):
    x, y = integers(dtype), integers(dtype, 1).at[:2].set(integers(dtype)[:2])
    arithmetic = (lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.min, lax.max)
    check(each(*arithmetic, lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, *COMPARISONS), x, y)
    check(each(lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic), x, y & 31)
    check(each(lax.clz, lax.population_count, lax.bitwise_not), x >> (y & 31))


@pytest.mark.parametrize(("dtype", "tolerance"), [(F32, 2e-6), (BF16, 2e-2)])
def test_float_arithmetic(dtype, tolerance):
    x = noise(SHAPE, dtype).at[0, :3].set(jnp.array([np.nan, np.inf, -0.0], dtype))
    y = noise(SHAPE, dtype, seed=1)
    check(each(lax.add, lax.sub, lax.mul, lax.min, lax.max, *COMPARISONS), x, y)
    check(each(lax.neg, lax.abs, lax.floor, lax.ceil, lax.round, jnp.round, jnp.isnan), x)
    check(each(lax.exp, lax.exp2, lax.tanh, lax.logistic, lax.sin, lax.cos), y, tolerance=tolerance)
    positive = each(lax.log, lax.log1p, lax.sqrt, lax.rsqrt, lambda z: 3 / z, lambda z: z**z)
    check(positive, abs(y), tolerance=tolerance)


@pytest.mark.parametrize(
    "dtype",
    [BF16, jnp.float8_e4m3fn, jnp.float8_e5m2, I32, jnp.int16, jnp.int8, jnp.int4, jnp.uint4],
)
def test_conversions_and_narrow_arrays(dtype):
    x = jnp.clip(3 * noise((32, 256)), 0 if dtype == jnp.uint4 else -7, 7)
    check(lambda z: z.astype(dtype), x)
    check(lambda z: z.astype(F32), x.astype(dtype))


@pytest.mark.parametrize("axis", [0, 1, 2, (0, 2), (1, 2)])
def test_reductions(axis):
    x = noise((3, *SHAPE))
    reductions = (
        functools.partial(f, axis=axis, keepdims=True) for f in (jnp.sum, jnp.max, jnp.min)
    )
    check(each(*reductions), x, tolerance=1e-4)
    check(functools.partial(jnp.max, axis=axis, keepdims=True), integers(I32, shape=x.shape))


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_takes_the_first_of_equals(axis):
    x = jnp.round(noise(SHAPE))
    check(lambda z: jnp.stack([jnp.argmax(z, axis), jnp.argmin(z, axis)]), x)


LAYOUTS = {
    "transpose": lambda x: x.T,
    "swap leading axes": lambda x: x.reshape(2, 8, 256).swapaxes(0, 1),
    "reshape a transpose": lambda x: x.T.reshape(32, 128),
    "slice": lambda x: x[3:11, 128:],
    "broadcast rows and columns": lambda x: x[:1] * x[:, :1],
    "reshape a broadcast": lambda x: jnp.broadcast_to(x[:1], x.shape).reshape(32, 128),
    "concatenate": lambda x: jnp.concatenate([x[:, 128:], x, x[:, :128]], axis=1),
    "tile": lambda x: jnp.tile(x, (2, 2)),
    "iota": lambda x: x + lax.broadcasted_iota(I32, x.shape, 0).astype(x.dtype),
    "select": lambda x: jnp.where(lax.broadcasted_iota(I32, x.shape, 1) < 100, x, -x),
}


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(name, dtype):
    check(LAYOUTS[name], noise(SHAPE, dtype))


@pytest.mark.parametrize(("dtype", "axis"), [(F32, 0), (F32, 1), (BF16, 1), (jnp.int8, 0)])
@pytest.mark.usefixtures("without_refusals")
def test_gather(dtype, axis):
    x, indices = (9 * noise(SHAPE)).astype(dtype), jnp.abs(integers(I32)) % SHAPE[axis]
    check(functools.partial(jnp.take_along_axis, axis=axis), x, indices)


def run(kernel, x, out=None):
    return pl.pallas_call(kernel, like(x if out is None else out))(x)


def test_roll_with_a_stride():
    def kernel(x, out):
        out[...] = pltpu.roll(x[...], 5, 1, stride=3, stride_axis=0)

    x = noise(SHAPE)
    assert_close(run(kernel, x), np.stack([np.roll(row, 5 + 3 * i) for i, row in enumerate(x)]))


def test_bitcasts_pack_rows():
    x = integers(jnp.uint16)
    words = x[0::2].astype(U32) | x[1::2].astype(U32) << 16

    def of_value(x, out):
        out[...] = pltpu.bitcast(x[...], out.dtype)

    def of_ref(x, out):
        out[...] = x.bitcast(out.dtype)[...]

    def there_and_back(x, out):
        out[...] = x.bitcast(jnp.uint16).at[8:].bitcast(U32)[...]

    for kernel in (of_value, of_ref):
        assert_close(run(kernel, x, words), words)
        assert_close(run(kernel, words, x), x)
    assert_close(run(there_and_back, words, words[4:]), words[4:])


@pytest.mark.parametrize("shape", [(32, 128), (4, 8, 128), (8, 512)])
@pytest.mark.parametrize("rows", [slice(None), slice(1, None, 2), slice(1, None, 3), 3])
@pytest.mark.usefixtures("without_refusals")
def test_a_widened_ref_is_reshaped(shape, rows):
    x = jnp.arange(32 * 256, dtype=jnp.uint16).reshape(32, 256)
    words = (x[0::2].astype(U32) | x[1::2].astype(U32) << 16).reshape(shape)
    index = (..., rows, slice(None))
    chosen = words[index]

    def load(x, out):
        out[...] = x.bitcast(U32).reshape(shape)[index]

    def store(x, out):
        out[...] = x[...]
        out.bitcast(U32).reshape(shape)[index] = jnp.zeros(chosen.shape, U32)

    assert_close(run(load, x, chosen), chosen)
    cleared = words.at[index].set(0).reshape(16, 256)
    halves = jnp.stack([cleared & 0xFFFF, cleared >> 16], 1).astype(x.dtype)
    assert_close(run(store, x, x), halves.reshape(x.shape))


@pytest.mark.parametrize("dtype", [BF16, jnp.int8, jnp.float8_e4m3fn])
@pytest.mark.parametrize(
    ("lhs", "rhs", "numbers"),
    [
        ((24, 130), (130, 72), (((1,), (0,)), ((), ()))),
        ((24, 129), (72, 129), (((1,), (1,)), ((), ()))),
        ((130, 24), (130, 72), (((0,), (0,)), ((), ()))),
        ((3, 8, 128), (3, 16, 128), (((2,), (2,)), ((0,), (0,)))),
    ],
)
def test_matmul(lhs, rhs, numbers, dtype):
    x, y = (jnp.round(4 * noise(s, seed=len(s) + s[0])).astype(dtype) for s in (lhs, rhs))
    total = I32 if dtype == jnp.int8 else F32
    product = functools.partial(
        lax.dot_general, dimension_numbers=numbers, preferred_element_type=total
    )
    assert_close(in_kernel(product, x, y), product(x.astype(total), y.astype(total)))


def test_matmul_rounds_f32_to_bf16_unless_asked_not_to():
    x, y = noise((8, 128)), noise((128, 128), seed=1)
    rounded = x.astype(BF16).astype(F32) @ y.astype(BF16).astype(F32)
    exact = np.asarray(x) @ np.asarray(y)
    assert np.abs(rounded - exact).max() > 1e-2
    assert_close(in_kernel(jnp.dot, x, y), rounded, 2e-5)
    assert_close(in_kernel(functools.partial(jnp.dot, precision="highest"), x, y), exact, 2e-5)


def test_loops_swap_what_they_carry():
    def shuffle(x):
        def step(i, state):
            a, b, m, n = state
            return b, a.T + i.astype(F32), n, m + n

        a, b, m, n = lax.fori_loop(0, 5, step, (x, 2 * x, 0, 1))
        _, a = lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 2, s[1] * 0.5), (m, a))
        return lax.cond(n > m, lambda: a - b, lambda: a)

    check(shuffle, noise((128, 128)), tolerance=1e-6)


def test_a_loaded_value_outlives_stores_to_its_memory():
    def kernel(x, out):
        out[...] = x[...]
        before = out[:8]
        out[1:] = out[:-1] + 1  # overlaps its own source
        out[:8] = out[8:]
        out[8:] = before

    x = noise(SHAPE)
    assert_close(run(kernel, x), jnp.concatenate([x[7:-1] + 1, x[:8]]))


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_chains_over_many_rows_read_before_they_write(dtype):
    def kernel(x, out):
        out[...] = x[...]
        scale = x[:1] * 2 + 1  # one row, which outlives its chain
        out[1:] = jnp.maximum(out[:-1] + 1, 0) * 2
        doubled = out[...] * 2
        out[...] = jnp.where(doubled > scale, doubled - x[:, :1], scale * 2)
        out[...] += doubled

    x = jnp.round(2 * noise((203, 130))).astype(dtype)
    scale = x[:1] * 2 + 1
    doubled = 2 * x.at[1:].set(jnp.maximum(x[:-1] + 1, 0) * 2)
    want = jnp.where(doubled > scale, doubled - x[:, :1], scale * 2) + doubled
    assert_close(run(kernel, x), want)


@pytest.mark.usefixtures("without_refusals")
def test_strided_and_masked_stores():
    def kernel(x, out):
        out[...] = jnp.zeros_like(out)
        out[pl.ds(1, 8, 2)] = x[pl.ds(0, 8, 2)]
        pltpu.store(out, -x[...], mask=x[...] > 1)

    x = noise(SHAPE)
    assert_close(run(kernel, x), jnp.where(x > 1, -x, jnp.zeros_like(x).at[1::2].set(x[::2])))


def test_a_stride_of_zero_broadcasts():
    def kernel(x, out):
        out[...] = x[pl.ds(3, 16, 0)]

    x = noise(SHAPE)
    assert_close(run(kernel, x), jnp.broadcast_to(x[3], SHAPE))


def test_subnormals_count_as_zero():
    x = np.full(SHAPE, 1e-40, np.float32)
    assert_close(in_kernel(lambda z: (z > 0) + z * 1e30, x), np.zeros(SHAPE))


def test_random_bits_follow_the_seed():
    def kernel(seed, out):
        pltpu.prng_seed(seed[0])
        out[...] = pltpu.prng_random_bits(out.shape)

    def bits(seed):
        shape = jax.ShapeDtypeStruct(SHAPE, I32)
        call = pl.pallas_call(kernel, shape, in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM)])
        return np.asarray(call(jnp.array([seed])))

    assert (bits(1) == bits(1)).all()
    assert np.unpackbits((bits(1) ^ bits(2)).view(np.uint8)).mean() == pytest.approx(0.5, abs=0.01)


@needs(pltpu, "has_memory_space")
def test_an_array_left_to_xla_is_in_hbm():
    def kernel(x, out):
        for row, space in enumerate((pltpu.HBM, pltpu.VMEM)):
            out[row] = jnp.full(out.shape[1:], pltpu.has_memory_space(x, space), I32)

    want = np.repeat([[1], [0]], 128, axis=1)
    call = pl.pallas_call(kernel, jax.ShapeDtypeStruct(want.shape, I32), in_specs=[IN_HBM])
    assert_close(call(noise(SHAPE)), want)


@needs(pl, "RefUnion")
def test_a_union_of_refs_needs_the_memory_of_its_largest():
    def kernel(x, out):
        def body(union):
            wide, narrow = union
            wide[:16] = x[...]
            out[...] = wide[:16]
            narrow[:16] = x[...].astype(BF16)
            out[...] += narrow[:16].astype(F32)

        shapes = pltpu.VMEM((1024, 256), F32), pltpu.VMEM((1024, 256), BF16)
        pl.run_scoped(body, pl.RefUnion(*shapes))

    x = noise(SHAPE)
    limit = pltpu.CompilerParams(vmem_limit_bytes=1100 * 1024)
    call = pl.pallas_call(kernel, like(x), compiler_params=limit)
    assert_close(call(x), x + x.astype(BF16).astype(F32))


@pytest.mark.parametrize("dtype", [jnp.int8, jnp.uint16])
def test_narrow_scalar_arithmetic_is_refused_as_on_a_tpu(dtype):
    def run_as(total):
        def kernel(x, out):
            out[0] = (x[1].astype(total) * x[2].astype(total)).astype(dtype)

        scalars = pl.BlockSpec(memory_space=pltpu.SMEM)
        call = pl.pallas_call(kernel, like(x[:1]), in_specs=[scalars], out_specs=scalars)
        return call(x)

    x = jnp.array([1, 2, 3], dtype)
    assert_close(run_as(I32), np.array([6]))
    with pytest.raises(Exception, match=r"Only i32 arith\.muli.*\n.*test_ops\.py:\d+: ") as raised:
        run_as(dtype)
    assert raised.typename == "MosaicError"
