#pragma once

// The functions of the vector unit, which work on tiles of Dst in place. They are computed in f32
// to a few ULP, where the hardware approximates.

#include "drypod/lanes.h"

namespace drypod::lanes {

// A parameter holds a number's bits, or a vector mode, which releases give different types.
struct Parameter {
  template <typename T>
  DRYPOD_API constexpr Parameter(T value) : bits(static_cast<uint32_t>(value)) {}
  uint32_t bits;
};

DRYPOD_API float given() { return __builtin_bit_cast(float, compute.parameter); }

DRYPOD_API Floats magnitude(Floats x) { return map<Lane::kAbsF>(x); }
DRYPOD_API Floats clamped(Floats x, Floats low, Floats high) {
  return smaller(larger(x, low), high);
}
DRYPOD_API Floats cosine_of_arc(Floats x) { return map<Lane::kSqrt>(1.0f - x * x); }
DRYPOD_API Floats soft_plus(Floats x) { return map<Lane::kLog1p>(map<Lane::kExp>(x)); }
DRYPOD_API Floats hard_sigmoid(Floats x) { return clamped(x / 6.0f + 0.5f, 0.0f, 1.0f); }
DRYPOD_API Ints is_not(Ints condition) { return condition ^ 1; }
DRYPOD_API Ints bits_in(Floats x) { return Ints(Handle(x)); }

// With this done to both, signed comparisons order numbers of the format.
template <DataFormat kFormat>
DRYPOD_API Ints ordered(Ints x) {
  return kFormat == DataFormat::UInt32 ? x ^ INT32_MIN : x;
}

DRYPOD_API Floats floored_remainder(Floats x, Floats y) {
  const Floats rest = remainder_of(x, y);
  return choose(is_less(rest * y, 0.0f), rest + y, rest);
}
DRYPOD_API Ints floored_quotient(Ints x, Ints y) {
  return x / y - (is_not(is_equal(x % y, 0)) & is_less(x ^ y, 0));
}

inline Ints common_divisor(Ints x, Ints y) {
  constexpr int kLongestEuclid = 47;
  for (int step = 0; step < kLongestEuclid; ++step) {
    const Ints rest = choose(y, x % y, 0);
    x = choose(y, y, x);
    y = rest;
  }
  return map<Lane::kAbsI, Ints>(x);
}

// The modified Bessel function of order 0 or 1, by its series.
inline Floats bessel(Floats x, int order) {
  const Floats step = x * x * 0.25f;
  Floats sum = 1.0f;
  for (int k = 24; k > 0; --k) sum = sum * step / static_cast<float>(k * (k + order)) + 1.0f;
  return order == 0 ? sum : sum * x * 0.5f;
}

// Newton's method, from a logarithmic guess.
inline Floats inverse_erf(Floats x) {
  const Floats tail = -map<Lane::kLog1p>(-(x * x));
  const Floats bend = 4.33f - tail * 0.5f;
  Floats y = with_sign_of(map<Lane::kSqrt>(map<Lane::kSqrt>(bend * bend + tail * 6.8f) - bend), x);
  for (int step = 0; step < 2; ++step) {
    y = y - (map<Lane::kErf>(y) - x) * map<Lane::kExp>(y * y) * 0.88622693f;
  }
  return choose(is_equal(magnitude(x), 1.0f), x * __builtin_inff(), y);
}

constexpr bool is_integer(DataFormat format) {
  using enum DataFormat;
  return format == Int32 || format == UInt32 || format == UInt16 || format == UInt8;
}

}  // namespace drypod::lanes

// In a formula, `x` is the tile, and `p`, `q` and `r` are the parameters as a `Number`.
#define DRYPOD_MAP(name, Number, ...)                                                             \
  template <auto...>                                                                              \
  DRYPOD_API void name(uint32_t dst, drypod::lanes::Parameter first = 0,                          \
                       drypod::lanes::Parameter second = 0, drypod::lanes::Parameter third = 0) { \
    using namespace drypod::lanes;                                                                \
    if (!drypod::is(drypod::abi::kMath)) return;                                                  \
    const Tile<Number> x(Handle{dst});                                                            \
    const auto p = __builtin_bit_cast(Number, first.bits);                                        \
    const auto q = __builtin_bit_cast(Number, second.bits);                                       \
    const auto r = __builtin_bit_cast(Number, third.bits);                                        \
    keep(dst, __VA_ARGS__);                                                                       \
  }
#define DRYPOD_UNARY(name, ...)               \
  DRYPOD_MAP(name##_tile, float, __VA_ARGS__) \
  DRYPOD_NO_EFFECT(name##_tile_init)
#define DRYPOD_UNARY_INT(name, ...)         \
  DRYPOD_MAP(name##_tile, int, __VA_ARGS__) \
  DRYPOD_NO_EFFECT(name##_tile_init)

// Of two tiles, `x` and `y`. The result replaces the first, unless a third is named.
#define DRYPOD_ZIP(name, Number, ...)                                    \
  template <auto...>                                                     \
  DRYPOD_API void name(uint32_t first, uint32_t second, uint32_t out,    \
                       drypod::lanes::Parameter mode = VectorMode::RC) { \
    using namespace drypod::lanes;                                       \
    if (!drypod::is(drypod::abi::kMath)) return;                         \
    const Tile<Number> x(Handle{first});                                 \
    const Tile<Number> y(Handle{second});                                \
    keep(out, __VA_ARGS__, mode.bits);                                   \
  }                                                                      \
  template <auto...>                                                     \
  DRYPOD_API void name(uint32_t first, uint32_t second) {                \
    name(first, second, first);                                          \
  }
#define DRYPOD_BINARY(name, Number, ...)       \
  DRYPOD_ZIP(name##_tile, Number, __VA_ARGS__) \
  DRYPOD_NO_EFFECT(name##_tile_init)

// Of three tiles, `x`, `y` and `z`, and a parameter `p`.
#define DRYPOD_TERNARY(name, ...)                                                            \
  DRYPOD_NO_EFFECT(name##_tile_init)                                                         \
  template <auto...>                                                                         \
  DRYPOD_API void name##_tile(uint32_t first, uint32_t second, uint32_t third, uint32_t out, \
                              uint32_t parameter = 0) {                                      \
    using namespace drypod::lanes;                                                           \
    if (!drypod::is(drypod::abi::kMath)) return;                                             \
    const Floats x(Handle{first}), y(Handle{second}), z(Handle{third});                      \
    const auto p = __builtin_bit_cast(float, parameter);                                     \
    keep(out, __VA_ARGS__);                                                                  \
  }

// An init that gives its function a parameter, which is then `given()`.
#define DRYPOD_INIT_WITH_PARAMETER(name)                                      \
  DRYPOD_API void name(uint32_t parameter = 0, uint32_t /*reciprocal*/ = 0) { \
    drypod::compute.parameter = parameter;                                    \
  }

// With zero, with a parameter and with another tile.
#define DRYPOD_COMPARISON(name, test)                                                          \
  DRYPOD_UNARY(name##z, truth(test(x, 0.0f)))                                                  \
  DRYPOD_MAP(name##z_tile_int32, int, test(x, 0))                                              \
  DRYPOD_UNARY(unary_##name, truth(test(x, p)))                                                \
  DRYPOD_MAP(unary_##name##_tile_int32, int, test(x, p))                                       \
  DRYPOD_BINARY(name##_binary, float, truth(test(x, y)))                                       \
  DRYPOD_NO_EFFECT(name##_int_tile_init)                                                       \
  template <DataFormat kFormat>                                                                \
  DRYPOD_API void name##_int_tile(uint32_t first, uint32_t second, uint32_t out) {             \
    using namespace drypod::lanes;                                                             \
    keep(out,                                                                                  \
         test(ordered<kFormat>(Ints(Handle{first})), ordered<kFormat>(Ints(Handle{second})))); \
  }
#define DRYPOD_DIFFERS(a, b) is_not(is_equal(a, b))
#define DRYPOD_EXCEEDS(a, b) is_less(b, a)
#define DRYPOD_REACHES(a, b) is_at_most(b, a)

namespace ckernel {

DRYPOD_COMPARISON(eq, is_equal)
DRYPOD_COMPARISON(ne, DRYPOD_DIFFERS)
DRYPOD_COMPARISON(lt, is_less)
DRYPOD_COMPARISON(le, is_at_most)
DRYPOD_COMPARISON(gt, DRYPOD_EXCEEDS)
DRYPOD_COMPARISON(ge, DRYPOD_REACHES)

DRYPOD_UNARY(identity, x)
DRYPOD_UNARY(abs, magnitude(x))
DRYPOD_UNARY(negative, -x)
DRYPOD_UNARY(square, x* x)
DRYPOD_UNARY(sqrt, map<Lane::kSqrt>(x))
DRYPOD_UNARY(rsqrt, map<Lane::kRsqrt>(x))
DRYPOD_UNARY(exp2, map<Lane::kExp2>(x))
DRYPOD_UNARY(expm1, map<Lane::kExpm1>(x))
DRYPOD_UNARY(log, map<Lane::kLog>(x))
DRYPOD_UNARY(log1p, map<Lane::kLog1p>(x))
DRYPOD_UNARY(sin, map<Lane::kSin>(x))
DRYPOD_UNARY(cos, map<Lane::kCos>(x))
DRYPOD_UNARY(tan, map<Lane::kTan>(x))
DRYPOD_UNARY(asin, angle_of(x, cosine_of_arc(x)))
DRYPOD_UNARY(acos, angle_of(cosine_of_arc(x), x))
DRYPOD_UNARY(atan, angle_of(x, 1.0f))
DRYPOD_UNARY(tanh, map<Lane::kTanh>(x))
DRYPOD_UNARY(erf, map<Lane::kErf>(x))
DRYPOD_UNARY(erfc, 1.0f - map<Lane::kErf>(x))
DRYPOD_UNARY(silu, x* map<Lane::kLogistic>(x))
DRYPOD_UNARY(gelu, x * 0.5f * (1.0f + map<Lane::kErf>(x * 0.70710678f)))
DRYPOD_UNARY(gelu_tanh,
             x * 0.5f * (1.0f + map<Lane::kTanh>((x + x * x * x * 0.044715f) * 0.79788456f)))
DRYPOD_UNARY(relu, larger(x, 0.0f))
DRYPOD_UNARY(relu_max, clamped(x, 0.0f, p))
DRYPOD_UNARY(relu_min, larger(x, p))
DRYPOD_UNARY(leaky_relu, choose(is_less(x, 0.0f), x* p, x))
DRYPOD_UNARY(prelu, choose(is_less(x, 0.0f), x* p, x))
DRYPOD_UNARY(elu, choose(is_less(x, 0.0f), map<Lane::kExpm1>(x) * p, x))
DRYPOD_UNARY(softplus, choose(is_less(r, x* p), x, soft_plus(x* p) * q))
DRYPOD_UNARY(softsign, x / (1.0f + magnitude(x)))
DRYPOD_UNARY(hardsigmoid, hard_sigmoid(x))
DRYPOD_UNARY(hardtanh, clamped(x, p, q))
DRYPOD_UNARY(clamp, clamped(x, p, q))
DRYPOD_UNARY(threshold, choose(is_at_most(x, p), q, x))
DRYPOD_UNARY(heaviside, choose(is_equal(x, 0.0f), p, truth(is_less(0.0f, x))))
DRYPOD_UNARY(sign, truth(is_less(0.0f, x) - is_less(x, 0.0f)))
DRYPOD_UNARY(signbit, truth(is_less(bits_in(x), 0)))
DRYPOD_UNARY(unary_max, larger(x, p))
DRYPOD_UNARY(unary_min, smaller(x, p))
DRYPOD_UNARY(rsub, p - x)
// Releases differ in whether the call repeats the divisor that the init was given.
DRYPOD_INIT_WITH_PARAMETER(fmod_tile_init)
DRYPOD_INIT_WITH_PARAMETER(remainder_tile_init)
DRYPOD_MAP(fmod_tile, float, remainder_of(x, first.bits != 0 ? p : given()))
DRYPOD_MAP(remainder_tile, float, floored_remainder(x, first.bits != 0 ? p : given()))
DRYPOD_UNARY(sinh, (map<Lane::kExpm1>(x) - map<Lane::kExpm1>(-x)) * 0.5f)
DRYPOD_UNARY(cosh, (map<Lane::kExp>(x) + map<Lane::kExp>(-x)) * 0.5f)
DRYPOD_UNARY(asinh, with_sign_of(map<Lane::kLog1p>(magnitude(x) +
                                                   x * x / (1.0f + map<Lane::kSqrt>(x * x + 1.0f))),
                                 x))
DRYPOD_UNARY(acosh, map<Lane::kLog>(x + map<Lane::kSqrt>(x - 1.0f) * map<Lane::kSqrt>(x + 1.0f)))
DRYPOD_UNARY(atanh, (map<Lane::kLog1p>(x) - map<Lane::kLog1p>(-x)) * 0.5f)
DRYPOD_UNARY(cbrt, with_sign_of(power_of(magnitude(x), 1.0f / 3), x))
DRYPOD_UNARY(erfinv, inverse_erf(x))
DRYPOD_UNARY(i0, bessel(x, 0))
DRYPOD_UNARY(i1, bessel(x, 1))
DRYPOD_UNARY(celu, choose(is_less(x, 0.0f), map<Lane::kExpm1>(x* q) * p, x))
DRYPOD_UNARY(selu, choose(is_less(x, 0.0f), map<Lane::kExpm1>(x) * q, x) * p)
DRYPOD_UNARY(mish, x* map<Lane::kTanh>(soft_plus(x)))
DRYPOD_UNARY(hardmish, x* clamped(x * 0.5f + 1.0f, 0.0f, 1.0f))
DRYPOD_UNARY(softshrink, x - clamped(x, -p, p))
DRYPOD_UNARY(hardshrink, choose(is_at_most(magnitude(x), p), 0.0f, x))
DRYPOD_UNARY(tanhshrink, x - map<Lane::kTanh>(x))
DRYPOD_UNARY(tanh_derivative,
             map<Lane::kLogistic>(x * 2.0f) * map<Lane::kLogistic>(x * -2.0f) * 4.0f)
DRYPOD_UNARY(gelu_derivative, 0.5f * (1.0f + map<Lane::kErf>(x * 0.70710678f)) +
                                  x * map<Lane::kExp>(x * x * -0.5f) * 0.39894228f)
DRYPOD_UNARY(logical_not_unary, truth(is_equal(x, 0.0f)))
DRYPOD_UNARY(isnan, truth(is_not(is_equal(x, x))))
DRYPOD_UNARY(isinf, truth(is_equal(magnitude(x), __builtin_inff())))
DRYPOD_UNARY(isposinf, truth(is_equal(x, __builtin_inff())))
DRYPOD_UNARY(isneginf, truth(is_equal(x, -__builtin_inff())))
DRYPOD_UNARY(isfinite, truth(is_less(magnitude(x), __builtin_inff())))
#ifdef DRYPOD_CURRENT_API
DRYPOD_UNARY(power, power_of(x, p))
DRYPOD_UNARY(log_with_base, map<Lane::kLog>(x) * p)
#else
DRYPOD_UNARY(power, power_of(x, static_cast<float>(first.bits)))
// The factor is a positive f16.
DRYPOD_UNARY(log_with_base,
             map<Lane::kLog>(x) * __builtin_bit_cast(float, (first.bits << 13) + (112 << 23)))
#endif
DRYPOD_UNARY(power_iterative, power_of(x, static_cast<float>(first.bits)))

enum class InputClamping : uint8_t { None, ClampToNegative };
// The approximate form takes its scale from its init, and the other from its call. Releases put
// different switches before the init's scale.
template <auto... kArguments>
DRYPOD_API void exp_tile_init() {
  drypod::compute.exp_scale = 1;
  const auto take = [](auto argument) {
    if constexpr (sizeof argument == sizeof(float)) {
      drypod::compute.exp_scale = __builtin_bit_cast(float, argument);
    }
  };
  (take(kArguments), ...);
}
template <bool kApproximates = false, bool kIsScaled = false, auto...>
DRYPOD_API void exp_tile(uint32_t dst, drypod::lanes::Parameter mode = VectorMode::RC,
                         uint16_t scale = 0x3F80) {
  using namespace drypod::lanes;
  if (!drypod::is(drypod::abi::kMath)) return;
  float factor = kIsScaled ? __builtin_bit_cast(float, uint32_t{scale} << 16) : 1;
  if (kApproximates) factor = drypod::compute.exp_scale;
  const Floats x(Handle{dst});
  keep(dst, map<Lane::kExp>(drypod::bits_of(factor) == drypod::bits_of(1.0f) ? x : x * factor),
       mode.bits);
}

DRYPOD_NO_EFFECT(rdiv_tile_init)
template <RoundingMode kRounding = RoundingMode::None, auto...>
DRYPOD_API void rdiv_tile(uint32_t dst, uint32_t dividend,
                          drypod::lanes::Parameter mode = VectorMode::RC) {
  using namespace drypod::lanes;
  const Floats quotient = __builtin_bit_cast(float, dividend) / Floats(Handle{dst});
  constexpr Lane kRound = kRounding == RoundingMode::Floor ? Lane::kFloor : Lane::kTrunc;
  keep(dst, kRounding == RoundingMode::None ? quotient : map<kRound>(quotient), mode.bits);
}

DRYPOD_NO_EFFECT(recip_tile_init)
template <auto...>
DRYPOD_API void recip_tile(uint32_t dst, drypod::lanes::Parameter mode = VectorMode::RC) {
  using namespace drypod::lanes;
  keep(dst, 1.0f / Floats(Handle{dst}), mode.bits);
}

DRYPOD_NO_EFFECT(rpow_tile_init)
template <auto...>
DRYPOD_API void rpow_tile(uint32_t dst, uint32_t base,
                          drypod::lanes::Parameter mode = VectorMode::RC) {
  using namespace drypod::lanes;
  keep(dst, power_of(__builtin_bit_cast(float, base), Floats(Handle{dst})), mode.bits);
}

// Releases before the vector mode have a bool in its place.
DRYPOD_NO_EFFECT(sigmoid_tile_init)
template <auto kMode = VectorMode::RC, auto...>
DRYPOD_API void sigmoid_tile(uint32_t dst) {
  using namespace drypod::lanes;
  const Parameter mode = __is_same(decltype(kMode), bool) ? Parameter(VectorMode::RC) : kMode;
  keep(dst, map<Lane::kLogistic>(Handle{dst}), mode.bits);
}

DRYPOD_NO_EFFECT(logical_not_tile_init)
template <DataFormat kFormat>
DRYPOD_API void logical_not_tile(uint32_t dst) {
  drypod::lanes::is_integer(kFormat) ? eqz_tile_int32(dst) : eqz_tile(dst);
}

DRYPOD_NO_EFFECT(rounding_op_tile_init)
DRYPOD_MAP(floor_tile, float, map<Lane::kFloor>(x))
DRYPOD_MAP(ceil_tile, float, map<Lane::kCeil>(x))
DRYPOD_MAP(trunc_tile, float, map<Lane::kTrunc>(x))
DRYPOD_MAP(frac_tile, float, x - map<Lane::kTrunc>(x))
DRYPOD_ALIAS(floor_tile_float32, floor_tile)
DRYPOD_ALIAS(ceil_tile_float32, ceil_tile)
DRYPOD_MAP(round_tile, float, [&] {
  const Floats scale = power_of(10.0f, static_cast<float>(static_cast<int32_t>(first.bits)));
  return map<Lane::kRoundEven>(x * scale) / scale;
}())

DRYPOD_NO_EFFECT(binop_with_scalar_tile_init)
DRYPOD_MAP(add_unary_tile, float, x + p)
DRYPOD_MAP(sub_unary_tile, float, x - p)
DRYPOD_MAP(mul_unary_tile, float, x* p)
DRYPOD_MAP(div_unary_tile, float, x* p)  // the host passes the reciprocal
DRYPOD_MAP(rsub_unary_tile, float, p - x)
DRYPOD_MAP(add_unary_tile_int32, int, x + p)
DRYPOD_MAP(sub_unary_tile_int32, int, x - p)

DRYPOD_NO_EFFECT(fill_tile_init)
DRYPOD_MAP(fill_tile_bitcast, float, Floats(p))
DRYPOD_MAP(fill_tile_int, int, Ints(p))
DRYPOD_API void fill_tile(uint32_t dst, float value) {
  fill_tile_bitcast(dst, drypod::bits_of(value));
}

DRYPOD_MAP(abs_tile_int32, int, map<Lane::kAbsI, Ints>(x))
DRYPOD_MAP(relu_tile_int32, int, larger(x, 0))
DRYPOD_MAP(negative_tile_int32, int, 0 - x)
DRYPOD_MAP(relu_max_tile_int32, int, larger(smaller(x, p), 0))
DRYPOD_MAP(relu_min_tile_int32, int, larger(x, p))
DRYPOD_MAP(clamp_tile_int32, int, smaller(larger(x, p), q))
DRYPOD_UNARY_INT(unary_max_int32, larger(x, p))
DRYPOD_UNARY_INT(unary_min_int32, smaller(x, p))
DRYPOD_UNARY_INT(rsub_unary_int32, p - x)
DRYPOD_ALIAS(eqz_tile_uint16, eqz_tile_int32)
DRYPOD_ALIAS(eqz_tile_uint32, eqz_tile_int32)
DRYPOD_ALIAS(nez_tile_uint16, nez_tile_int32)
DRYPOD_ALIAS(nez_tile_uint32, nez_tile_int32)
DRYPOD_MAP(identity_tile_uint32, int, x)
DRYPOD_MAP(logical_not_unary_tile_int32, int, is_equal(x, 0))
DRYPOD_UNARY_INT(bitwise_and, x& p)
DRYPOD_UNARY_INT(bitwise_or, x | p)
DRYPOD_UNARY_INT(bitwise_xor, x ^ p)
DRYPOD_UNARY_INT(bitwise_not, x ^ -1)
DRYPOD_UNARY_INT(left_shift, x << p)
DRYPOD_NO_EFFECT(right_shift_tile_init)
template <DataFormat kFormat = DataFormat::Int32>
DRYPOD_API void right_shift_tile(uint32_t dst, int bits) {
  using namespace drypod::lanes;
  const Ints x(Handle{dst});
  keep(dst, kFormat == DataFormat::Int32 ? x >> bits : shifted_right_logically(x, bits));
}

DRYPOD_BINARY(add_binary, float, x + y)
DRYPOD_BINARY(sub_binary, float, x - y)
DRYPOD_BINARY(mul_binary, float, x* y)
DRYPOD_BINARY(div_binary, float, x / y)
DRYPOD_BINARY(rsub_binary, float, y - x)
DRYPOD_BINARY(power_binary, float, power_of(x, y))
DRYPOD_BINARY(binary_max, float, larger(x, y))
DRYPOD_BINARY(binary_min, float, smaller(x, y))
DRYPOD_BINARY(max, float, larger(x, y))
DRYPOD_BINARY(atan2_binary, float, angle_of(x, y))
DRYPOD_BINARY(fmod_binary, float, remainder_of(x, y))
DRYPOD_BINARY(remainder_binary, float, floored_remainder(x, y))
DRYPOD_BINARY(xlogy_binary, float,
              choose(is_equal(x, 0.0f) & is_equal(y, y), 0.0f, x* map<Lane::kLog>(y)))
// The second tile holds exp(-x), which only the hardware's method needs.
DRYPOD_BINARY(logsigmoid, float, smaller(x, 0.0f) - soft_plus(-magnitude(x)))
DRYPOD_TERNARY(mac, x* y + z)
DRYPOD_TERNARY(lerp, x + z * (y - x))
DRYPOD_TERNARY(addcmul, x + p * y * z)
DRYPOD_TERNARY(addcdiv, x + p * y / z)

DRYPOD_NO_EFFECT(mask_tile_init)
DRYPOD_ZIP(mask_posinf_tile, float, choose(is_equal(y, 0.0f), __builtin_inff(), x))
DRYPOD_API void mask_tile(uint32_t data, uint32_t mask, DataFormat format = DataFormat::Float16_b) {
  using namespace drypod::lanes;
  const Ints hides =
      is_integer(format) ? is_equal(Ints(Handle{mask}), 0) : is_equal(Floats(Handle{mask}), 0.0f);
  keep(data, choose(hides, 0, Ints(Handle{data})));
}

DRYPOD_BINARY(add_int, int, x + y)
DRYPOD_BINARY(sub_int, int, x - y)
DRYPOD_BINARY(rsub_int, int, y - x)
DRYPOD_BINARY(div_int32, int, map<Lane::kSToF>(x) / map<Lane::kSToF>(y))
DRYPOD_BINARY(div_int32_trunc, int, x / y)
DRYPOD_BINARY(div_int32_floor, int, floored_quotient(x, y))
DRYPOD_BINARY(fmod_int32, int, x % y)
DRYPOD_BINARY(remainder_int32, int, x - floored_quotient(x, y) * y)
DRYPOD_BINARY(gcd, int, common_divisor(x, y))
DRYPOD_BINARY(lcm, int, map<Lane::kAbsI, Ints>(x / common_divisor(x, y) * y))
DRYPOD_BINARY(mul_int, int, x* y)
DRYPOD_BINARY(add_int32, int, x + y)
DRYPOD_BINARY(add_uint32, int, x + y)
DRYPOD_BINARY(sub_int32, int, x - y)
DRYPOD_BINARY(add_uint16, int, (x + y) & 0xFFFF)
DRYPOD_BINARY(sub_uint16, int, (x - y) & 0xFFFF)
DRYPOD_BINARY(mul_uint16, int, (x * y) & 0xFFFF)
DRYPOD_BINARY(binary_max_int32, int, larger(x, y))
DRYPOD_BINARY(binary_min_int32, int, smaller(x, y))
DRYPOD_BINARY(binary_max_uint32, int, larger(x ^ INT32_MIN, y ^ INT32_MIN) ^ INT32_MIN)
DRYPOD_BINARY(binary_min_uint32, int, smaller(x ^ INT32_MIN, y ^ INT32_MIN) ^ INT32_MIN)
DRYPOD_NO_EFFECT(binary_bitwise_tile_init)
DRYPOD_ZIP(bitwise_and_binary_tile, int, x& y)
DRYPOD_ZIP(bitwise_or_binary_tile, int, x | y)
DRYPOD_ZIP(bitwise_xor_binary_tile, int, x ^ y)
DRYPOD_ALIAS(bitwise_and_uint16_binary_tile, bitwise_and_binary_tile)
DRYPOD_ALIAS(bitwise_or_uint16_binary_tile, bitwise_or_binary_tile)
DRYPOD_ALIAS(bitwise_xor_uint16_binary_tile, bitwise_xor_binary_tile)
DRYPOD_NO_EFFECT(binary_shift_tile_init)
DRYPOD_ZIP(binary_logical_right_shift_tile, int, shifted_right_logically(x, y))
DRYPOD_ZIP(binary_left_shift_tile, int, x << y)
DRYPOD_ZIP(binary_right_shift_tile, int, x >> y)

// The releases copy in opposite directions.
DRYPOD_NO_EFFECT(copy_dest_values_init)
template <auto...>
DRYPOD_API void copy_dest_values(uint32_t first, uint32_t second) {
  using namespace drypod::lanes;
#ifdef DRYPOD_CURRENT_API
  keep(second, Ints(Handle{first}));
#else
  keep(first, Ints(Handle{second}));
#endif
}

DRYPOD_NO_EFFECT(where_tile_init)
template <DataFormat kFormat = DataFormat::Float32>
DRYPOD_API void where_tile(uint32_t condition, uint32_t yes, uint32_t no, uint32_t out) {
  using namespace drypod::lanes;
  const Ints bits(Handle{condition});
  keep(out,
       choose(is_integer(kFormat) ? bits : bits & INT32_MAX, Ints(Handle{yes}), Ints(Handle{no})));
}

// Sums down the columns. Unless it is the `first`, it goes on from the last tile's sums.
DRYPOD_NO_EFFECT(cumsum_tile_init)
DRYPOD_API void cumsum_tile(uint32_t dst, bool first = true) {
  using namespace drypod::lanes;
  keep(dst,
       Floats(scan(Lane::kAddF, {dst}, first ? drypod::abi::kDownwards : drypod::abi::kOnward)));
}

// Leaves each column's result in the first row, or each row's in the first column. Rows go on
// through `columns` tiles.
DRYPOD_NO_EFFECT(sfpu_reduce_init)
template <PoolType kPool, DataFormat kFormat, ReduceDim kDim = ReduceDim::REDUCE_COL, auto...>
DRYPOD_API void sfpu_reduce(uint32_t dst, uint32_t columns = 1, uint32_t rows = 1) {
  using namespace drypod::lanes;
  constexpr bool kInts = is_integer(kFormat);
  constexpr bool kSums = kPool == PoolType::SUM || kPool == PoolType::AVG;
  constexpr Lane kExtreme = kPool == PoolType::MAX ? (kInts ? Lane::kMaxS : Lane::kMaxF)
                                                   : (kInts ? Lane::kMinS : Lane::kMinF);
  constexpr Lane kFold = kSums ? (kInts ? Lane::kAddI : Lane::kAddF) : kExtreme;
  constexpr bool kAlongRows = kDim == ReduceDim::REDUCE_ROW;
  const auto order = [](Handle x) { return kSums ? Ints(x) : ordered<kFormat>(Ints(x)); };
  for (uint32_t first = dst; first < dst + (kAlongRows ? rows * columns : 1); first += columns) {
    Handle x = order({first});
    if constexpr (kAlongRows) {
      for (uint32_t i = 1; i < columns; ++i) x = apply(kFold, x, order({first + i}), x);
      keep(first, Ints(x));
      transpose_dest(first);
      x = {first};
    }
    x = order(scan(kFold, x, drypod::abi::kUpwards));
    if constexpr (kPool == PoolType::AVG) {
      x = kInts ? Handle(Ints(x) / 32) : Handle(Floats(x) / 32.0f);
    }
    kInts ? keep(first, Ints(x)) : keep(first, Floats(x));
    if constexpr (kAlongRows) transpose_dest(first);
  }
}

DRYPOD_NO_EFFECT(typecast_tile_init)
template <uint32_t kFrom, uint32_t kTo, auto...>
DRYPOD_API void typecast_tile(uint32_t dst) {
  using namespace drypod::lanes;
  constexpr auto kSource = static_cast<DataFormat>(kFrom);
  constexpr auto kTarget = static_cast<DataFormat>(kTo);
  Handle x{dst};
  if constexpr (is_integer(kSource) && !is_integer(kTarget)) {
    x = map<kSource == DataFormat::Int32 ? Lane::kSToF : Lane::kUToF>(x);
  } else if constexpr (!is_integer(kSource) && is_integer(kTarget)) {
    if constexpr (kTarget == DataFormat::UInt16) x = map<Lane::kRoundEven>(x);
    x = map<kTarget == DataFormat::Int32 ? Lane::kFToS : Lane::kFToU>(x);
  }
  if constexpr (kTarget == DataFormat::Float16_b) x = map<Lane::kRoundToBf16>(x);
  keep(dst, Ints(x));
}

#define DRYPOD_UNSUPPORTED_TILE(name) \
  DRYPOD_UNSUPPORTED(name##_tile) DRYPOD_UNSUPPORTED(name##_tile_init)
DRYPOD_UNSUPPORTED(dropout_kernel_init)
DRYPOD_UNSUPPORTED(dropout_tile)
DRYPOD_UNSUPPORTED_TILE(rand)
DRYPOD_UNSUPPORTED_TILE(digamma)
DRYPOD_UNSUPPORTED_TILE(polygamma)
DRYPOD_UNSUPPORTED_TILE(lgamma_stirling)
DRYPOD_UNSUPPORTED_TILE(lgamma_stirling_float)
DRYPOD_UNSUPPORTED_TILE(lgamma_adjusted)
DRYPOD_UNSUPPORTED_TILE(nextafter_binary)
DRYPOD_UNSUPPORTED_TILE(nextafter_bf16_binary)
DRYPOD_UNSUPPORTED_TILE(isclose_binary)
DRYPOD_UNSUPPORTED_TILE(xielu)
DRYPOD_UNSUPPORTED_TILE(softcap)

}  // namespace ckernel
