// Conversions between stored elements and 32-bit lanes.

#include <cstdint>

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/simd/families.h"
#include "drypod/devices/simd/float_format.h"
#include "drypod/devices/simd/kernels.h"
#include "drypod/devices/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convert.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/map-inl.h"
#include "drypod/devices/simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE U32 copy(U32 x) { return x; }

template <typename Stored>
HWY_INLINE U32 zero_extend(Vector<Stored> x) {
  if constexpr (sizeof(Stored) == sizeof(uint32_t)) {
    return x;
  } else {
    return hn::PromoteTo(Tag<uint32_t>(), x);
  }
}

template <typename Stored, int Bits>
HWY_INLINE I32 sign_extend(Vector<Stored> x) {
  return hn::ShiftRight<32 - Bits>(as<int32_t>(hn::ShiftLeft<32 - Bits>(zero_extend<Stored>(x))));
}

template <typename Stored, int Bits>
HWY_INLINE Vector<Stored> low_bits(U32 x) {
  if constexpr (Bits < 8) x &= u32((1U << Bits) - 1);
  if constexpr (sizeof(Stored) == sizeof(uint32_t)) {
    return x;
  } else {
    return hn::TruncateTo(Tag<Stored>(), x);
  }
}

HWY_INLINE U32 widen_bf16(U16 x) { return hn::ShiftLeft<16>(zero_extend<uint16_t>(x)); }
HWY_INLINE U16 narrow_bf16(F32 x) { return low_bits<uint16_t, 16>(bf16_code(x)); }

// Without F16C, Highway's f16 conversions know no infinity or NaN, and do not round.
#if HWY_TARGET <= HWY_AVX2

HWY_INLINE F32 widen_f16(U16 x) { return hn::PromoteTo(Tag<float>(), as<hwy::float16_t>(x)); }

// Drops a NaN's payload, as the other targets do.
HWY_INLINE U16 narrow_f16(F32 x) {
  const F32 plain_nan = hn::CopySign(as<float>(u32(kF32QuietNan)), x);
  return as<uint16_t>(
      hn::DemoteTo(Tag<hwy::float16_t>(), hn::IfThenElse(hn::IsNaN(x), plain_nan, x)));
}

#else

constexpr FloatFormat kF16 = {
    .exponent_bits = 5, .mantissa_bits = 10, .bias = 15, .specials = Specials::kIeee};

// Makes a NaN quiet, as F16C does.
HWY_INLINE U32 widen_f16(U16 x) {
  const U32 code = zero_extend<uint16_t>(x);
  const U32 magnitude = code & u32(sign_bit(kF16) - 1);
  const U32 infinity = u32(overflow_code(kF16));
  const F32 subnormal = hn::ConvertTo(Tag<float>(), as<int32_t>(magnitude)) * f32(0x1p-24F);
  U32 bits = hn::ShiftLeft<23 - kF16.mantissa_bits>(magnitude) + u32(power_of_two_bits(-kF16.bias));
  bits = hn::IfThenElse(hn::Lt(magnitude, u32(1U << kF16.mantissa_bits)), as<uint32_t>(subnormal),
                        bits);
  bits |= hn::IfThenElseZero(hn::Eq(magnitude, infinity), u32(kF32Infinity));
  bits |= hn::IfThenElseZero(hn::Gt(magnitude, infinity), u32(kF32QuietNan));
  return bits | hn::ShiftLeft<16>(code ^ magnitude);
}

HWY_INLINE U16 narrow_f16(F32 x) { return low_bits<uint16_t, 16>(nearest_code<kF16>(x)); }

#endif

template <typename Stored, int Bits>
Kernel widen_integer(bool is_signed) {
  if (is_signed) return map<sign_extend<Stored, Bits>>;
  return map<zero_extend<Stored>>;
}

Kernel find_widen_kernel(ElementType type, bool is_signed) {
  switch (type) {
    case ElementType::kI1:
      return widen_integer<uint32_t, 1>(is_signed);
    case ElementType::kI2:
      return widen_integer<uint8_t, 2>(is_signed);
    case ElementType::kI4:
      return widen_integer<uint8_t, 4>(is_signed);
    case ElementType::kI8:
      return widen_integer<uint8_t, 8>(is_signed);
    case ElementType::kI16:
      return widen_integer<uint16_t, 16>(is_signed);
    case ElementType::kBF16:
      return map<widen_bf16>;
    case ElementType::kF16:
      return map<widen_f16>;
    case ElementType::kI32:
    case ElementType::kF32:
      return map<copy>;
    default:
      return widen_small_float_kernel(type);
  }
}

Kernel find_narrow_kernel(ElementType type) {
  switch (type) {
    case ElementType::kI1:
      return map<low_bits<uint32_t, 1>>;
    case ElementType::kI2:
      return map<low_bits<uint8_t, 2>>;
    case ElementType::kI4:
      return map<low_bits<uint8_t, 4>>;
    case ElementType::kI8:
      return map<low_bits<uint8_t, 8>>;
    case ElementType::kI16:
      return map<low_bits<uint16_t, 16>>;
    case ElementType::kBF16:
      return map<narrow_bf16>;
    case ElementType::kF16:
      return map<narrow_f16>;
    case ElementType::kI32:
    case ElementType::kF32:
      return map<copy>;
    default:
      return narrow_small_float_kernel(type);
  }
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_widen_kernel);
HWY_EXPORT(find_narrow_kernel);

Kernel widen_kernel(ElementType type, bool sign_extend) {
  return HWY_DYNAMIC_DISPATCH(find_widen_kernel)(type, sign_extend);
}

Kernel narrow_kernel(ElementType type) { return HWY_DYNAMIC_DISPATCH(find_narrow_kernel)(type); }

}  // namespace drypod::simd
#endif
