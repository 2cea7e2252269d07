#pragma once

#include <cstdint>

namespace drypod::simd {

enum class Specials : uint8_t {
  kIeee,          // The top exponent holds infinities and NaNs.
  kNanOnly,       // The largest magnitude is NaN, and overflow gives it.
  kUnsignedZero,  // What would be -0 is NaN, and overflow gives it.
  kNone,          // Overflow saturates.
};

// A signed binary float with subnormals, whose whole range is normal in f32. A "code" is its bits.
struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
};

constexpr uint32_t sign_bit(FloatFormat format) {
  return 1U << (format.exponent_bits + format.mantissa_bits);
}

constexpr uint32_t largest_finite_code(FloatFormat format) {
  const uint32_t all_ones = sign_bit(format) - 1;
  if (format.specials == Specials::kIeee) return all_ones - (1U << format.mantissa_bits);
  return format.specials == Specials::kNanOnly ? all_ones - 1 : all_ones;
}

constexpr uint32_t overflow_code(FloatFormat format) {
  return largest_finite_code(format) + (format.specials == Specials::kNone ? 0 : 1);
}

// What a positive NaN becomes. For a format without NaN that is -0, as in ml_dtypes.
constexpr uint32_t nan_code(FloatFormat format) {
  const uint32_t quiet = format.specials == Specials::kIeee ? 1U << (format.mantissa_bits - 1) : 0;
  return largest_finite_code(format) + 1 + quiet;
}

// The bits of the f32 2^exponent, which must be normal.
constexpr uint32_t power_of_two_bits(int exponent) {
  return static_cast<uint32_t>(exponent + 127) << 23;
}

inline constexpr uint32_t kF32Sign = 0x80000000;
inline constexpr uint32_t kF32Infinity = 0x7F800000;
inline constexpr uint32_t kF32QuietNan = 0x7FC00000;

}  // namespace drypod::simd
