// Conversions between stored elements and 32-bit lanes. Floats of 8 bits or fewer give the results
// of ml_dtypes.

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "drypod/devices/simd/float_format.h"
#include "drypod/devices/simd/kernels.h"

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
HWY_INLINE U32 widen_small_float(U8 codes) {
  static constexpr std::array<uint32_t, 256> kValues = decode_all(Format);
  return hn::GatherIndex(Tag<uint32_t>(), kValues.data(), hn::PromoteTo(Tag<int32_t>(), codes));
}

template <FloatFormat Format>
HWY_INLINE U8 narrow_small_float(F32 x) {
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

template <typename Field>
HWY_INLINE Vector<Field> extract_field(U32 word, U32 shift) {
  return hn::TruncateTo(Tag<Field>(), hn::Shr(word, shift));
}

template <typename Field>
HWY_INLINE U32 insert_field(Vector<Field> field, U32 shift, U32 word) {
  const U32 place = hn::Shl(u32(std::numeric_limits<Field>::max()), shift);
  return hn::AndNot(place, word) | hn::Shl(zero_extend<Field>(field), shift);
}

Kernel find_extract_kernel(int bytes) {
  return bytes == 1 ? map<extract_field<uint8_t>> : map<extract_field<uint16_t>>;
}

Kernel find_insert_kernel(int bytes) {
  return bytes == 1 ? map<insert_field<uint8_t>> : map<insert_field<uint16_t>>;
}

struct Conversions {
  Kernel widen;
  Kernel narrow;
  Kernel widen_signed = widen;
};

template <typename Stored, int Bits>
constexpr Conversions kInteger{map<zero_extend<Stored>>, map<low_bits<Stored, Bits>>,
                               map<sign_extend<Stored, Bits>>};

template <int ExponentBits, int MantissaBits, int Bias, Specials Kind>
Conversions small_float() {
  constexpr FloatFormat kFormat = {ExponentBits, MantissaBits, Bias, Kind};
  return {map<widen_small_float<kFormat>>, map<narrow_small_float<kFormat>>};
}

Conversions conversions_of(ElementType type) {
  switch (type) {
    case ElementType::kI1:
      return kInteger<uint32_t, 1>;
    case ElementType::kI2:
      return kInteger<uint8_t, 2>;
    case ElementType::kI4:
      return kInteger<uint8_t, 4>;
    case ElementType::kI8:
      return kInteger<uint8_t, 8>;
    case ElementType::kI16:
      return kInteger<uint16_t, 16>;
    case ElementType::kF4E2M1FN:
      return small_float<2, 1, 1, Specials::kNone>();
    case ElementType::kF8E3M4:
      return small_float<3, 4, 3, Specials::kIeee>();
    case ElementType::kF8E4M3:
      return small_float<4, 3, 7, Specials::kIeee>();
    case ElementType::kF8E4M3FN:
      return small_float<4, 3, 7, Specials::kNanOnly>();
    case ElementType::kF8E4M3FNUZ:
      return small_float<4, 3, 8, Specials::kUnsignedZero>();
    case ElementType::kF8E4M3B11FNUZ:
      return small_float<4, 3, 11, Specials::kUnsignedZero>();
    case ElementType::kF8E5M2:
      return small_float<5, 2, 15, Specials::kIeee>();
    case ElementType::kF8E5M2FNUZ:
      return small_float<5, 2, 16, Specials::kUnsignedZero>();
    case ElementType::kF8E8M0FNU:
      return {map<widen_e8m0>, map<narrow_e8m0>};
    case ElementType::kBF16:
      return {map<widen_bf16>, map<narrow_bf16>};
    case ElementType::kF16:
      return {map<widen_f16>, map<narrow_f16>};
    case ElementType::kI32:
    case ElementType::kF32:
      return {map<copy>, map<copy>};
  }
  return {nullptr, nullptr};
}

Kernel find_widen_kernel(ElementType type, bool is_signed) {
  return is_signed ? conversions_of(type).widen_signed : conversions_of(type).widen;
}

Kernel find_narrow_kernel(ElementType type) { return conversions_of(type).narrow; }

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_widen_kernel);
HWY_EXPORT(find_narrow_kernel);
HWY_EXPORT(find_extract_kernel);
HWY_EXPORT(find_insert_kernel);

Kernel extract_kernel(int bytes) { return HWY_DYNAMIC_DISPATCH(find_extract_kernel)(bytes); }

Kernel insert_kernel(int bytes) { return HWY_DYNAMIC_DISPATCH(find_insert_kernel)(bytes); }

Kernel widen_kernel(ElementType type, bool sign_extend) {
  return HWY_DYNAMIC_DISPATCH(find_widen_kernel)(type, sign_extend);
}

Kernel narrow_kernel(ElementType type) { return HWY_DYNAMIC_DISPATCH(find_narrow_kernel)(type); }

}  // namespace drypod::simd
#endif
