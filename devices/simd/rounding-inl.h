// Rounds f32 to narrower floats.

// No include guard: a source includes this once for each instruction set.

#include <cstdint>

#include "drypod/devices/simd/float_format.h"
#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {

// bits / 2^Shift, to nearest even.
template <int Shift>
HWY_INLINE U32 shift_right_rounding(U32 bits) {
  const U32 odd = hn::ShiftRight<Shift>(bits) & u32(1);
  return hn::ShiftRight<Shift>(bits + u32((1U << (Shift - 1)) - 1) + odd);
}

HWY_INLINE U32 bf16_code(F32 x) {
  const U32 bits = as<uint32_t>(x);
  const auto subnormal = hn::Eq(bits & u32(kF32Infinity), u32(0));
  const U32 code = shift_right_rounding<16>(hn::IfThenElse(subnormal, bits & u32(kF32Sign), bits));
  return hn::IfThenElse(mask_for<uint32_t>(hn::IsNaN(x)), u32(kF32QuietNan >> 16), code);
}

// The code of Format that is nearest to x, ties to even.
template <FloatFormat Format>
HWY_INLINE U32 nearest_code(F32 x) {
  constexpr int kMantissa = Format.mantissa_bits;
  constexpr int kLeastExponent = 1 - Format.bias;
  const F32 magnitude = hn::Abs(x);

  // A mantissa that rounds up carries into the exponent, as it should.
  const U32 normal = shift_right_rounding<23 - kMantissa>(as<uint32_t>(magnitude)) -
                     u32((127U - Format.bias) << kMantissa);

  // The last place of `anchor` is worth one subnormal step, so the addition does the rounding.
  const U32 anchor = u32(power_of_two_bits(kLeastExponent - kMantissa + 23));
  const U32 subnormal = as<uint32_t>(magnitude + as<float>(anchor)) - anchor;

  const auto tiny = hn::Lt(magnitude, as<float>(u32(power_of_two_bits(kLeastExponent))));
  U32 code = hn::IfThenElse(mask_for<uint32_t>(tiny), subnormal, normal);
  code = hn::Min(code, u32(overflow_code(Format)));
  code = hn::IfThenElse(mask_for<uint32_t>(hn::IsNaN(x)), u32(nan_code(Format)), code);

  U32 sign = as<uint32_t>(hn::BroadcastSignBit(as<int32_t>(x))) & u32(sign_bit(Format));
  if constexpr (Format.specials == Specials::kUnsignedZero) {
    sign = hn::IfThenZeroElse(hn::Eq(code & u32(sign_bit(Format) - 1), u32(0)), sign);
  }
  return code ^ sign;
}

}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
