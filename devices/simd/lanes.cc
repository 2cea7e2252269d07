// Arithmetic, logic and comparisons on 32-bit lanes.

#include <cstdint>

#include "drypod/devices/simd/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lanes.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/arithmetic-inl.h"
#include "drypod/devices/simd/map-inl.h"
#include "drypod/devices/simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

template <typename V>
HWY_INLINE V subtract(V a, V b) {
  return hn::Sub(a, b);
}

HWY_INLINE U32 zero_if_shifted_out(U32 shifted, U32 count) {
  return hn::IfThenElseZero(hn::Eq(hn::ShiftRight<5>(count), u32(0)), shifted);
}

HWY_INLINE U32 shift_left(U32 x, U32 count) {
  return zero_if_shifted_out(hn::Shl(x, count & u32(31)), count);
}

HWY_INLINE U32 shift_right_unsigned(U32 x, U32 count) {
  return zero_if_shifted_out(hn::Shr(x, count & u32(31)), count);
}

HWY_INLINE I32 shift_right_signed(I32 x, U32 count) {
  return hn::Shr(x, as<int32_t>(hn::Min(count, u32(31))));
}

template <typename M>
HWY_INLINE U32 one_if(M mask) {
  return hn::IfThenElseZero(mask_for<uint32_t>(mask), u32(1));
}

template <typename M>
HWY_INLINE U32 one_unless(M mask) {
  return hn::IfThenZeroElse(mask_for<uint32_t>(mask), u32(1));
}

template <typename V>
HWY_INLINE U32 equal(V a, V b) {
  return one_if(hn::Eq(a, b));
}

// Not Highway's Ne, which is false on NaN for some targets.
template <typename V>
HWY_INLINE U32 not_equal(V a, V b) {
  return one_unless(hn::Eq(a, b));
}

template <typename V>
HWY_INLINE U32 less(V a, V b) {
  return one_if(hn::Lt(a, b));
}

template <typename V>
HWY_INLINE U32 at_most_integer(V a, V b) {
  return one_unless(hn::Lt(b, a));
}

HWY_INLINE U32 at_most_float(F32 a, F32 b) { return one_if(hn::Le(a, b)); }
HWY_INLINE U32 unordered(F32 a, F32 b) { return one_if(hn::Or(hn::IsNaN(a), hn::IsNaN(b))); }
HWY_INLINE U32 not_finite(F32 x) { return one_unless(hn::IsFinite(x)); }

HWY_INLINE U32 abs_integer(U32 x) {
  const U32 sign = as<uint32_t>(hn::BroadcastSignBit(as<int32_t>(x)));
  return (x ^ sign) - sign;
}

HWY_INLINE U32 pop_count(U32 x) { return hn::PopulationCount(x); }
HWY_INLINE F32 signed_to_float(I32 x) { return hn::ConvertTo(Tag<float>(), x); }
HWY_INLINE F32 unsigned_to_float(U32 x) { return hn::ConvertTo(Tag<float>(), x); }

// Reads the exponent of x as a float. Clearing the bit below the top one keeps it from rounding up.
HWY_INLINE I32 count_leading_zeros(U32 x) {
  const F32 rounded = signed_to_float(as<int32_t>(hn::AndNot(hn::ShiftRight<1>(x), x)));
  const I32 sign_and_exponent = as<int32_t>(hn::ShiftRight<23>(as<uint32_t>(rounded)));
  return hn::Min(hn::Max(i32(127 + 31) - sign_and_exponent, i32(0)), i32(32));
}

HWY_INLINE F32 divide(F32 a, F32 b) { return a / b; }
HWY_INLINE F32 copy_sign(F32 magnitude, F32 sign) { return hn::CopySign(magnitude, sign); }
HWY_INLINE F32 negate(F32 x) { return hn::Neg(x); }
HWY_INLINE F32 abs_float(F32 x) { return hn::Abs(x); }

// Highway's portable rounding can lose the sign of a zero.
HWY_INLINE F32 round_up(F32 x) { return hn::CopySign(hn::Ceil(x), x); }
HWY_INLINE F32 round_down(F32 x) { return hn::CopySign(hn::Floor(x), x); }
HWY_INLINE F32 round_to_zero(F32 x) { return hn::CopySign(hn::Trunc(x), x); }

// From 2^23 up, every float is whole. Below, adding 2^23 rounds the fraction away.
HWY_INLINE F32 round_half_even(F32 x) {
  const F32 whole = f32(0x1p23F);
  const F32 magnitude = hn::Abs(x);
  return hn::IfThenElse(hn::Lt(magnitude, whole), hn::CopySign(magnitude + whole - whole, x), x);
}

// Adding a full half would round the float just below 0.5 up to 1.
HWY_INLINE F32 round_half_away(F32 x) {
  return round_to_zero(x + hn::CopySign(f32(0x1.fffffep-2F), x));
}

HWY_INLINE F32 square_root(F32 x) { return hn::Sqrt(x); }
HWY_INLINE F32 reciprocal(F32 x) { return f32(1) / x; }

// The hardware's estimate would be quicker, but it differs between processors.
HWY_INLINE F32 reciprocal_square_root(F32 x) { return reciprocal(hn::Sqrt(x)); }

HWY_INLINE I32 float_to_signed(F32 x) {
  const auto fits = hn::Lt(x, f32(0x1p31F));
  const I32 truncated = hn::ConvertTo(Tag<int32_t>(), hn::IfThenElseZero(fits, x));
  return hn::IfThenElse(mask_for<int32_t>(fits), truncated, i32(INT32_MAX));
}

HWY_INLINE U32 float_to_unsigned(F32 x) {
  const F32 top_bit = f32(0x1p31F);
  const U32 low = as<uint32_t>(float_to_signed(hn::IfThenElseZero(hn::Gt(x, f32(0)), x)));
  const U32 high = as<uint32_t>(float_to_signed(x - top_bit)) | u32(1U << 31);
  return hn::IfThenElse(mask_for<uint32_t>(hn::Lt(x, top_bit)), low, high);
}

HWY_INLINE U32 round_to_bf16(F32 x) { return hn::ShiftLeft<16>(bf16_code(x)); }

HWY_INLINE U32 select(U32 condition, U32 yes, U32 no) {
  return hn::IfThenElse(hn::Eq(condition, u32(0)), no, yes);
}

HWY_INLINE I32 index_if_equal(F32 x, F32 wanted, I32 index) {
  return hn::IfThenElse(mask_for<int32_t>(hn::Or(hn::Eq(x, wanted), hn::IsNaN(x))), index,
                        i32(INT32_MAX));
}

Kernel find_index_kernel() { return map<index_if_equal>; }

Kernel find_lane_kernel(LaneOp op) {
  using enum LaneOp;
  static constexpr KernelTable kKernels{
      {kAddI, map<add<U32>>},
      {kSubI, map<subtract<U32>>},
      {kMulI, map<multiply<U32>>},
      {kAnd, map<bit_and>},
      {kOr, map<bit_or>},
      {kXor, map<bit_xor>},
      {kShl, map<shift_left>},
      {kShrS, map<shift_right_signed>},
      {kShrU, map<shift_right_unsigned>},
      {kMinS, map<min_integer<I32>>},
      {kMinU, map<min_integer<U32>>},
      {kMaxS, map<max_integer<I32>>},
      {kMaxU, map<max_integer<U32>>},
      {kEqI, map<equal<U32>>},
      {kNeI, map<not_equal<U32>>},
      {kLtS, map<less<I32>>},
      {kLtU, map<less<U32>>},
      {kLeS, map<at_most_integer<I32>>},
      {kLeU, map<at_most_integer<U32>>},
      {kAbsI, map<abs_integer>},
      {kCountLeadingZeros, map<count_leading_zeros>},
      {kPopCount, map<pop_count>},
      {kSToF, map<signed_to_float>},
      {kUToF, map<unsigned_to_float>},
      {kAddF, map<add<F32>>},
      {kSubF, map<subtract<F32>>},
      {kMulF, map<multiply<F32>>},
      {kDivF, map<divide>},
      {kMinF, map<min_float>},
      {kMaxF, map<max_float>},
      {kMinNumF, map<min_number>},
      {kMaxNumF, map<max_number>},
      {kCopySign, map<copy_sign>},
      {kEqF, map<equal<F32>>},
      {kNeF, map<not_equal<F32>>},
      {kLtF, map<less<F32>>},
      {kLeF, map<at_most_float>},
      {kUnordered, map<unordered>},
      {kNegF, map<negate>},
      {kAbsF, map<abs_float>},
      {kCeil, map<round_up>},
      {kFloor, map<round_down>},
      {kTrunc, map<round_to_zero>},
      {kRound, map<round_half_away>},
      {kRoundEven, map<round_half_even>},
      {kSqrt, map<square_root>},
      {kRsqrt, map<reciprocal_square_root>},
      {kReciprocal, map<reciprocal>},
      {kNotFinite, map<not_finite>},
      {kFToS, map<float_to_signed>},
      {kFToU, map<float_to_unsigned>},
      {kRoundToBf16, map<round_to_bf16>},
      {kSelect, map<select>},
  };
  return kKernels[op];
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_lane_kernel);
HWY_EXPORT(find_index_kernel);

Kernel index_if_equal_kernel() { return HWY_DYNAMIC_DISPATCH(find_index_kernel)(); }

Kernel lane_kernel(LaneOp op) {
  if (const Kernel kernel = HWY_DYNAMIC_DISPATCH(find_lane_kernel)(op)) return kernel;
  if (const Kernel kernel = transcendental_kernel(op)) return kernel;
  return double_kernel(op);
}

}  // namespace drypod::simd
#endif
