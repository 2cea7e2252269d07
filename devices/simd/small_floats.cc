// Conversions of 8-bit and 4-bit floats, with the results of ml_dtypes.

#include <array>
#include <bit>
#include <cstdint>

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/simd/families.h"
#include "drypod/devices/simd/float_format.h"
#include "drypod/devices/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "small_floats.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/map-inl.h"
#include "drypod/devices/simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

// The f32 bits of the value of `code`.
constexpr uint32_t decode(FloatFormat format, uint32_t code) {
  const uint32_t sign = (code & sign_bit(format)) != 0 ? kF32Sign : 0;
  const uint32_t magnitude = code & (sign_bit(format) - 1);
  if (format.specials == Specials::kIeee && magnitude == overflow_code(format)) {
    return sign | kF32Infinity;
  }
  if (magnitude > largest_finite_code(format) ||
      (format.specials == Specials::kUnsignedZero && code == nan_code(format))) {
    return sign | kF32QuietNan;
  }
  if (magnitude >> format.mantissa_bits != 0) {
    return sign | ((magnitude << (23 - format.mantissa_bits)) + power_of_two_bits(-format.bias));
  }
  const auto step = std::bit_cast<float>(power_of_two_bits(1 - format.bias - format.mantissa_bits));
  return sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * step);
}

constexpr std::array<uint32_t, 256> decode_all(FloatFormat format) {
  std::array<uint32_t, 256> values{};
  for (uint32_t code = 0; code < values.size(); ++code) values[code] = decode(format, code);
  return values;
}

template <FloatFormat Format>
HWY_INLINE U32 widen(U8 codes) {
  static constexpr std::array<uint32_t, 256> kValues = decode_all(Format);
  return hn::GatherIndex(Tag<uint32_t>(), kValues.data(), hn::PromoteTo(Tag<int32_t>(), codes));
}

template <FloatFormat Format>
HWY_INLINE U8 narrow(F32 x) {
  return hn::TruncateTo(Tag<uint8_t>(), nearest_code<Format>(x));
}

// E8M0 is no FloatFormat: it is the exponent field of an f32, with no sign and no zero. Code 0 is
// 2^-127, a subnormal in f32, and code 255 is NaN.
constexpr uint32_t kE8M0Least = 0x00400000;
constexpr uint32_t kE8M0Nan = 0xFF;

HWY_INLINE U32 widen_e8m0(U8 codes) {
  const U32 code = hn::PromoteTo(Tag<uint32_t>(), codes);
  const U32 bits = hn::Max(hn::ShiftLeft<23>(code), u32(kE8M0Least));
  return hn::IfThenElse(hn::Eq(code, u32(kE8M0Nan)), u32(kF32QuietNan), bits);
}

// Halfway cases go up. Whatever is not positive and finite becomes NaN.
HWY_INLINE U8 narrow_e8m0(U32 bits) {
  const U32 nearest = hn::ShiftRight<23>(bits + u32(1U << 22));
  const U32 code = hn::IfThenZeroElse(hn::Lt(bits, u32(kE8M0Least * 3 / 2)), nearest);
  const auto in_range = hn::Lt(bits - u32(1), u32(kF32Infinity));
  return hn::TruncateTo(Tag<uint8_t>(), hn::IfThenElse(in_range, code, u32(kE8M0Nan)));
}

template <int ExponentBits, int MantissaBits, int Bias, Specials Kind>
Kernel conversion(bool widening) {
  constexpr FloatFormat kFormat = {ExponentBits, MantissaBits, Bias, Kind};
  if (widening) return map<widen<kFormat>>;
  return map<narrow<kFormat>>;
}

Kernel find_small_float_kernel(ElementType type, bool widening) {
  switch (type) {
    case ElementType::kF4E2M1FN:
      return conversion<2, 1, 1, Specials::kNone>(widening);
    case ElementType::kF8E3M4:
      return conversion<3, 4, 3, Specials::kIeee>(widening);
    case ElementType::kF8E4M3:
      return conversion<4, 3, 7, Specials::kIeee>(widening);
    case ElementType::kF8E4M3FN:
      return conversion<4, 3, 7, Specials::kNanOnly>(widening);
    case ElementType::kF8E4M3FNUZ:
      return conversion<4, 3, 8, Specials::kUnsignedZero>(widening);
    case ElementType::kF8E4M3B11FNUZ:
      return conversion<4, 3, 11, Specials::kUnsignedZero>(widening);
    case ElementType::kF8E5M2:
      return conversion<5, 2, 15, Specials::kIeee>(widening);
    case ElementType::kF8E5M2FNUZ:
      return conversion<5, 2, 16, Specials::kUnsignedZero>(widening);
    case ElementType::kF8E8M0FNU:
      if (widening) return map<widen_e8m0>;
      return map<narrow_e8m0>;
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_small_float_kernel);

Kernel widen_small_float_kernel(ElementType type) {
  return HWY_DYNAMIC_DISPATCH(find_small_float_kernel)(type, /*widening=*/true);
}

Kernel narrow_small_float_kernel(ElementType type) {
  return HWY_DYNAMIC_DISPATCH(find_small_float_kernel)(type, /*widening=*/false);
}

}  // namespace drypod::simd
#endif
