// Operations that are computed in doubles, half a vector at a time. A double holds any quotient of
// 32-bit integers exactly, and has bits to spare for a power or an angle.

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "drypod/devices/simd/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "through_doubles.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
using F64 = hn::Vec<Doubles>;
using U64 = hn::Vec<hn::RebindToUnsigned<Doubles>>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr uint32_t kTopBit = 1U << 31;

HWY_INLINE F64 f64(double x) { return hn::Set(Doubles(), x); }
HWY_INLINE U64 u64(uint64_t x) { return hn::Set(hn::DFromV<U64>(), x); }
HWY_INLINE U64 bits_of(F64 x) { return hn::BitCast(hn::DFromV<U64>(), x); }
HWY_INLINE F64 from_bits(U64 x) { return hn::BitCast(Doubles(), x); }

// Widens two vectors of floats or of signed integers, applies Op, and narrows the result.
template <auto Op, typename V>
HWY_INLINE V in_doubles(V a, V b) {
#if HWY_TARGET == HWY_SCALAR
  // Highway's own narrowing would saturate here, and never give an infinity.
  const F64 result = Op(f64(hn::GetLane(a)), f64(hn::GetLane(b)));
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(hn::GetLane(result)));
#else
  const hn::Rebind<hn::TFromV<V>, Doubles> half;
  const auto apply = [&](auto x, auto y) HWY_ATTR {
    return hn::DemoteTo(half, Op(hn::PromoteTo(Doubles(), x), hn::PromoteTo(Doubles(), y)));
  };
  return hn::Combine(hn::DFromV<V>(), apply(hn::UpperHalf(half, a), hn::UpperHalf(half, b)),
                     apply(hn::LowerHalf(half, a), hn::LowerHalf(half, b)));
#endif
}

// The sum of z^i / (2i + 1), for i from First up to Terms.
template <int Terms, int First = 0>
HWY_INLINE F64 odd_series(F64 z) {
  const F64 term = f64(1.0 / (2 * First + 1));
  if constexpr (First + 1 == Terms) {
    return term;
  } else {
    return hn::MulAdd(odd_series<Terms, First + 1>(z), z, term);
  }
}

// The sum of z^i * First! / n!, for n = First + i * Step up to Last.
template <int Step, int First, int Last>
HWY_INLINE F64 taylor(F64 z) {
  if constexpr (First == Last) {
    return f64(1);
  } else {
    constexpr double kRatio = 1.0 / ((First + 1) * (Step == 1 ? 1 : First + 2));
    return hn::MulAdd(taylor<Step, First + Step, Last>(z), z * f64(kRatio), f64(1));
  }
}

// Its operands and its result are unsigned numbers, less 2^31.
HWY_INLINE F64 shifted_quotient(F64 a, F64 b) {
  const F64 shift = f64(0x1p31);
  return hn::Floor((a + shift) / hn::Max(b + shift, f64(1))) - shift;
}

HWY_INLINE U32 divide_unsigned(U32 a, U32 b) {
  const I32 shifted =
      in_doubles<shifted_quotient>(as<int32_t>(a ^ u32(kTopBit)), as<int32_t>(b ^ u32(kTopBit)));
  return hn::IfThenElse(hn::Eq(b, u32(0)), u32(UINT32_MAX), as<uint32_t>(shifted) ^ u32(kTopBit));
}

HWY_INLINE U32 divide_signed(U32 a, U32 b) {
  const U32 a_sign = as<uint32_t>(hn::BroadcastSignBit(as<int32_t>(a)));
  const U32 b_sign = as<uint32_t>(hn::BroadcastSignBit(as<int32_t>(b)));
  const U32 sign = hn::IfThenZeroElse(hn::Eq(b, u32(0)), a_sign ^ b_sign);
  return (divide_unsigned((a ^ a_sign) - a_sign, (b ^ b_sign) - b_sign) ^ sign) - sign;
}

template <auto Divide>
HWY_INLINE U32 remainder(U32 a, U32 b) {
  return a - Divide(a, b) * b;
}

// Exact while the quotient is below kLargestQuotient.
constexpr float kLargestQuotient = 0x1p28F;
HWY_INLINE F64 short_remainder(F64 a, F64 b) { return a - hn::Floor(a / b) * b; }

HWY_INLINE F32 remainder_float(F32 a, F32 b) {
  const F32 x = hn::Abs(a);
  const F32 y = hn::Abs(b);
  const F32 rest =
      hn::CopySign(hn::IfThenElse(hn::Lt(x, y), x, in_doubles<short_remainder>(x, y)), a);
  const auto is_long = hn::Ge(x, y * f32(kLargestQuotient));
  if (HWY_LIKELY(hn::AllFalse(Tag<float>(), is_long))) return rest;
  return hn::IfThenElse(is_long, lane_by_lane<fmodf>(a, b), rest);
}

// For x >= 0. Zero and infinity give numbers that no product with a float brings back into range.
HWY_INLINE F64 log2_of(F64 x) {
  // x is 2^k * m, where m is between sqrt(1/2) and sqrt(2).
  const U64 raised = bits_of(x) + (bits_of(f64(1)) - bits_of(f64(std::numbers::sqrt2 / 2)));
  const U64 exponent = hn::ShiftRight<52>(raised);
  const F64 k = from_bits(exponent | bits_of(f64(0x1p52))) - f64(0x1p52 + 1023);
  const F64 m = from_bits(bits_of(x) - hn::ShiftLeft<52>(exponent) + bits_of(f64(1)));
  const F64 s = (m - f64(1)) / (m + f64(1));
  const F64 log = hn::MulAdd(s * f64(2 * std::numbers::log2e), odd_series<7>(s * s), k);
  return hn::IfThenElse(hn::Eq(x, f64(0)), f64(-1e200),
                        hn::IfThenElse(hn::Eq(x, f64(kInfinity)), f64(1e200), log));
}

// For x >= 0. An infinite exponent acts as the largest float would.
HWY_INLINE F64 positive_power(F64 x, F64 y) {
  const F64 rounder = f64(0x1.8p52);
  const F64 log = hn::Min(hn::Max(y, f64(-0x1p128)), f64(0x1p128)) * log2_of(x);
  const F64 bounded = hn::Min(hn::Max(log, f64(-200)), f64(200));
  const F64 rounded = bounded + rounder;
  const F64 r = (bounded - (rounded - rounder)) * f64(std::numbers::ln2);
  return taylor<1, 0, 9>(r) * from_bits(hn::ShiftLeft<52>(bits_of(rounded) + u64(1023)));
}

HWY_INLINE auto signals(F32 x) {
  return hn::AndNot(mask_for<float>(hn::TestBit(as<uint32_t>(x), u32(1U << 22))), hn::IsNaN(x));
}

HWY_INLINE F32 power(F32 x, F32 y) {
  const F32 half = y * f32(0.5F);
  const auto is_whole = hn::Eq(hn::Floor(y), y);
  const auto is_odd = hn::AndNot(hn::Eq(hn::Floor(half), half), is_whole);
  const F32 size = in_doubles<positive_power>(hn::Abs(x), y);
  const auto has_no_root = hn::AndNot(is_whole, hn::And(hn::Lt(x, f32(0)), hn::IsFinite(x)));
  const F32 result = hn::IfThenElse(hn::Or(has_no_root, hn::Or(hn::IsNaN(x), hn::IsNaN(y))),
                                    f32(kNan), hn::IfThenElse(is_odd, hn::CopySign(size, x), size));
  const auto is_one = hn::Or(hn::Eq(x, f32(1)), hn::Eq(y, f32(0)));
  return hn::IfThenElse(hn::AndNot(hn::Or(signals(x), signals(y)), is_one), f32(1), result);
}

// The angle is found in the first octant, within pi / 8 of one of its sides, and then mirrored.
HWY_INLINE F64 angle_of(F64 y, F64 x) {
  constexpr double kPi = std::numbers::pi;
  const F64 low = hn::Min(hn::Min(hn::Abs(x), hn::Abs(y)), f64(1e200));
  const F64 high = hn::Min(hn::Max(hn::Max(hn::Abs(x), hn::Abs(y)), f64(1e-200)), f64(1e200));
  const auto is_steep = hn::Gt(low, high * f64(std::numbers::sqrt2 - 1));
  const F64 t =
      hn::IfThenElse(is_steep, low - high, low) / hn::IfThenElse(is_steep, low + high, high);
  F64 angle =
      hn::MulAdd(t, odd_series<10>(hn::Neg(t * t)), hn::IfThenElseZero(is_steep, f64(kPi / 4)));
  angle = hn::IfThenElse(hn::Gt(hn::Abs(y), hn::Abs(x)), f64(kPi / 2) - angle, angle);
  angle = hn::IfThenElse(hn::Lt(hn::CopySign(f64(1), x), f64(0)), f64(kPi) - angle, angle);
  return hn::CopySign(angle, y);
}

HWY_INLINE F32 angle(F32 y, F32 x) {
  return hn::IfThenElse(hn::Or(hn::IsNaN(x), hn::IsNaN(y)), f32(kNan), in_doubles<angle_of>(y, x));
}

// pi / 2 is taken in two parts. The first has so few bits that its multiples are exact, up to that
// of the largest angle.
constexpr float kLargestAngle = 0x1p19F;
HWY_INLINE F64 short_tangent(F64 x, F64 /*unused*/) {
  const F64 k = hn::Round(x * f64(2 * std::numbers::inv_pi));
  const F64 r = x - k * f64(0x1.921fb544p+0) - k * f64(0x1.0b4611a626331p-34);
  const F64 sine = r * taylor<2, 1, 11>(hn::Neg(r * r));
  const F64 cosine = taylor<2, 0, 10>(hn::Neg(r * r));
  const auto is_even = hn::Eq(hn::Floor(k * f64(0.5)), k * f64(0.5));
  return hn::IfThenElse(is_even, sine, hn::Neg(cosine)) / hn::IfThenElse(is_even, cosine, sine);
}

HWY_INLINE F32 tangent(F32 x) {
  const F32 y = hn::IfThenElse(hn::Eq(x, f32(0)), x, in_doubles<short_tangent>(x, x));
  const auto is_large = hn::Ge(hn::Abs(x), f32(kLargestAngle));
  if (HWY_LIKELY(hn::AllFalse(Tag<float>(), is_large))) return y;
  return hn::IfThenElse(is_large, lane_by_lane<tanf>(x), y);
}

Kernel find_double_kernel(LaneOp op) {
  using enum LaneOp;
  static constexpr KernelTable kKernels{
      {kDivS, map<divide_signed>},
      {kDivU, map<divide_unsigned>},
      {kRemS, map<remainder<divide_signed>>},
      {kRemU, map<remainder<divide_unsigned>>},
      {kRemF, map<remainder_float>},
      {kPow, map<power>},
      {kAtan2, map<angle>},
      {kTan, map<tangent>},
  };
  return kKernels[op];
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_double_kernel);

Kernel double_kernel(LaneOp op) { return HWY_DYNAMIC_DISPATCH(find_double_kernel)(op); }

}  // namespace drypod::simd
#endif
