// Exponentials, logarithms, sines and erf. Highway's own hold only on part of the range of f32.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "drypod/devices/simd/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "transcendental.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/arithmetic-inl.h"
#include "drypod/devices/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

constexpr float kLog2E = std::numbers::log2e_v<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
constexpr float kLn2High = 0x1.62e4p-1F;
constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

// Adding this to a small float rounds it to an integer, which is left in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

// c0 + x * (c1 + x * (...))
template <typename... Rest>
HWY_INLINE F32 polynomial(F32 x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return f32(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, f32(c0));
  }
}

// These keep a NaN.
HWY_INLINE F32 at_most(F32 x, float limit) { return lesser_or_second(f32(limit), x); }
HWY_INLINE F32 at_least(F32 x, float limit) {
  return hn::IfThenElse(hn::Lt(x, f32(limit)), f32(limit), x);
}

// x where it is so small that it is the nearest float to y. This keeps -0 and subnormals.
HWY_INLINE F32 identity_near_zero(F32 x, F32 y) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), f32(0x1p-25F)), x, y);
}

// For -126 <= k <= 127.
HWY_INLINE F32 power_of_two(I32 k) { return as<float>(hn::ShiftLeft<23>(k + i32(127))); }

// The value 2^k * e^r, where |r| is about ln(2) / 2 at most.
struct Power {
  I32 k;
  F32 r;
};

HWY_INLINE I32 integer_in(F32 rounded) { return as<int32_t>(rounded) - as<int32_t>(f32(kRounder)); }

HWY_INLINE Power power_of_e(F32 x) {
  const F32 rounded = hn::MulAdd(x, f32(kLog2E), f32(kRounder));
  const F32 k = rounded - f32(kRounder);
  return {.k = integer_in(rounded),
          .r = hn::NegMulAdd(k, f32(kLn2Low), hn::NegMulAdd(k, f32(kLn2High), x))};
}

// (e^r - 1 - r) / r^2 by Taylor's series. The first term left out adds 5e-9 to e^r at most.
HWY_INLINE F32 exp_series(F32 r) {
  return polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
}

// Scales in two steps, so that overflow and gradual underflow come from the last product.
HWY_INLINE F32 evaluate(Power power) {
  const F32 r = power.r;
  const F32 exp_r = hn::MulAdd(hn::MulAdd(exp_series(r), r, f32(1)), r, f32(1));
  const I32 half = hn::ShiftRight<1>(power.k);
  return exp_r * power_of_two(half) * power_of_two(power.k - half);
}

// Lanes whose result is 0 are computed as e^0 and then cleared: an underflow can cost a hundred
// cycles, and masked attention scores would cause one in every vector.
HWY_INLINE F32 exp(F32 x) {
  const auto vanishes = hn::Lt(x, f32(-104));
  const F32 bounded = at_most(hn::IfThenZeroElse(vanishes, x), 89);
  return hn::IfThenZeroElse(vanishes, evaluate(power_of_e(bounded)));
}

HWY_INLINE F32 exp2(F32 x) {
  const auto vanishes = hn::Le(x, f32(-150));
  const F32 bounded = at_most(hn::IfThenZeroElse(vanishes, x), 128);
  const F32 rounded = bounded + f32(kRounder);
  const F32 fraction = bounded - (rounded - f32(kRounder));
  const Power power = {.k = integer_in(rounded), .r = fraction * f32(std::numbers::ln2_v<float>)};
  return hn::IfThenZeroElse(vanishes, evaluate(power));
}

// (e^x - 1) / 2, for -20 <= x <= 89. Halving keeps the power of two finite.
HWY_INLINE F32 half_expm1(F32 x) {
  const Power power = power_of_e(x);
  const F32 expm1_r = hn::MulAdd(exp_series(power.r) * power.r, power.r, power.r);
  const F32 scale = power_of_two(power.k - i32(1));
  return hn::MulAdd(expm1_r, scale, scale - f32(0.5F));
}

HWY_INLINE F32 expm1(F32 x) {
  const F32 half = half_expm1(at_least(at_most(x, 89), -20));
  return identity_near_zero(x, half + half);
}

// tanh |x| = (e^2|x| - 1) / (e^2|x| + 1), which is 1 as a float well before |x| = 10.
HWY_INLINE F32 tanh(F32 x) {
  const F32 magnitude = at_most(hn::Abs(x), 10);
  const F32 half = half_expm1(magnitude + magnitude);
  return identity_near_zero(x, hn::CopySign(half / (half + f32(1)), x));
}

// Built on e^-|x|, which cannot overflow.
HWY_INLINE F32 logistic(F32 x) {
  const F32 small = exp(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, f32(0)), small, f32(1)) / (f32(1) + small);
}

// The logarithm of 2^k * m, where m is between sqrt(1/2) and sqrt(2).
struct Logarithm {
  F32 k;
  F32 ln_m;
};

// For positive, finite x.
HWY_INLINE Logarithm logarithm_of(F32 x) {
  const auto subnormal = hn::Lt(x, f32(std::numeric_limits<float>::min()));
  const I32 bits = as<int32_t>(hn::IfThenElse(subnormal, x * f32(0x1p23F), x));
  const I32 k = hn::ShiftRight<23>(bits - as<int32_t>(f32(std::numbers::sqrt2_v<float> / 2)));
  const F32 f = as<float>(bits - hn::ShiftLeft<23>(k)) - f32(1);

  // ln(1 + f) = 2 atanh(s) = 2s + s * series, for s = f / (2 + f). Writing 2s as f - s * f leaves
  // the leading term exact.
  const F32 s = f / (f32(2) + f);
  const F32 z = s * s;
  const F32 series = z * polynomial(z, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  return {.k = hn::ConvertTo(Tag<float>(), k) - hn::IfThenElseZero(subnormal, f32(23)),
          .ln_m = hn::NegMulAdd(s, f - series, f)};
}

HWY_INLINE F32 natural(Logarithm log) {
  return hn::MulAdd(log.k, f32(kLn2High), hn::MulAdd(log.k, f32(kLn2Low), log.ln_m));
}

// y where x is positive and finite, and elsewhere what every logarithm of x is.
HWY_INLINE F32 with_log_limits(F32 x, F32 y) {
  y = hn::IfThenElse(hn::Lt(x, f32(kInfinity)), y, x);
  y = hn::IfThenElse(hn::Eq(x, f32(0)), f32(-kInfinity), y);
  return hn::IfThenElse(hn::Lt(x, f32(0)), f32(std::numeric_limits<float>::quiet_NaN()), y);
}

HWY_INLINE F32 log(F32 x) { return with_log_limits(x, natural(logarithm_of(x))); }

HWY_INLINE F32 log2(F32 x) {
  const Logarithm parts = logarithm_of(x);
  return with_log_limits(x, hn::MulAdd(parts.ln_m, f32(kLog2E), parts.k));
}

// ln(sum + lost) is ln(sum) + lost / sum, where `lost` is the rounding error of 1 + x.
HWY_INLINE F32 log1p(F32 x) {
  const F32 sum = f32(1) + x;
  const F32 lost = x - (sum - f32(1));
  Logarithm parts = logarithm_of(sum);
  parts.ln_m += lost / sum;
  return identity_near_zero(x, with_log_limits(sum, natural(parts)));
}

// Minimax fits: of erf(x) / x - 1 below 1, and of ln(erfc(x)) from there to 4, where erf is 1.
HWY_INLINE F32 erf(F32 x) {
  const F32 small =
      hn::MulAdd(polynomial(x * x, 0.128379166F, -0.37612626F, 0.112836003F, -0.0268544462F,
                            0.00518953754F, -0.00080208591F, 7.88917678e-05F),
                 x, x);
  const F32 past_one = at_most(hn::Abs(x), 4) - f32(1);
  const F32 large = f32(1) - evaluate(power_of_e(polynomial(
                                 past_one, -1.84960556F, -2.6389668F, -0.84311831F, -0.04150071F,
                                 0.00989091862F, -0.00182617945F, 0.000185577795F)));
  return hn::IfThenElse(hn::Lt(past_one, f32(0)), small, hn::CopySign(large, x));
}

// pi / 2 in parts. All but the last have so few bits that their multiples are exact, up to that of
// the largest angle.
constexpr std::array kHalfPi{0x1.92p+0F, 0x1.fbp-12F, 0x1.51p-22F, 0x1.0b4612p-34F};
constexpr float kLargestAngle = 8192;

// sin(x + kQuarters * pi / 2). The C library takes the angles that are too large to reduce here, or
// too close to a multiple of pi / 2.
template <int kQuarters>
HWY_INLINE F32 sine(F32 x) {
  const F32 rounded = hn::MulAdd(x, f32(2 * std::numbers::inv_pi_v<float>), f32(kRounder));
  const F32 k = rounded - f32(kRounder);
  F32 r = x;
  for (const float part : kHalfPi) r = hn::NegMulAdd(k, f32(part), r);
  const F32 z = r * r;
  const F32 odd =
      hn::MulAdd(polynomial(z, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880), z * r, r);
  const F32 even =
      polynomial(z, 1.0F, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const I32 quadrant = integer_in(rounded) + i32(kQuarters);
  F32 y = hn::IfThenElse(mask_for<float>(hn::TestBit(quadrant, i32(1))), even, odd);
  y = hn::IfThenElse(mask_for<float>(hn::TestBit(quadrant, i32(2))), hn::Neg(y), y);
  if constexpr (kQuarters == 0) y = identity_near_zero(x, y);

  const auto is_hard = hn::Or(hn::Ge(hn::Abs(x), f32(kLargestAngle)),
                              hn::AndNot(hn::Eq(k, f32(0)), hn::Le(hn::Abs(r), f32(0x1p-12F))));
  if (HWY_LIKELY(hn::AllFalse(Tag<float>(), is_hard))) return y;
  return hn::IfThenElse(is_hard, lane_by_lane<kQuarters == 0 ? sinf : cosf>(x), y);
}

Kernel find_transcendental_kernel(LaneOp op) {
  using enum LaneOp;
  static constexpr KernelTable kKernels{
      {kExp, map<exp>},     {kExp2, map<exp2>},   {kExpm1, map<expm1>}, {kLog, map<log>},
      {kLog2, map<log2>},   {kLog1p, map<log1p>}, {kTanh, map<tanh>},   {kLogistic, map<logistic>},
      {kSin, map<sine<0>>}, {kCos, map<sine<1>>}, {kErf, map<erf>},
  };
  return kKernels[op];
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_transcendental_kernel);

Kernel transcendental_kernel(LaneOp op) {
  return HWY_DYNAMIC_DISPATCH(find_transcendental_kernel)(op);
}

}  // namespace drypod::simd
#endif
