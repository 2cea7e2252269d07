#pragma once

#include <algorithm>
#include <cstdint>

#include "drypod/devices/tile/tensix/instruction.h"

// The number formats of the coprocessor, and the conversions that several of its units share.
namespace drypod::tile::tensix {

// The low four bits of TT-Metalium's numbers.
enum class DataFormat : uint8_t {
  kFloat32 = 0,
  kFloat16 = 1,
  kHalfBlock8 = 2,
  kHalfBlock4 = 3,
  kTf32 = 4,
  kBFloat16 = 5,
  kBlock8 = 6,
  kBlock4 = 7,
  kInt32 = 8,
  kInt16 = 9,
  kFloat8 = 10,
  kHalfBlock2 = 11,
  kInt8 = 14,
  kBlock2 = 15,
};

inline constexpr uint32_t kSign = 0x80000000;
inline constexpr uint32_t kExponent = 0x7F800000;
inline constexpr uint32_t kMantissa = 0x007FFFFF;
inline constexpr uint32_t kBFloat16Bits = 0xFFFF0000;
inline constexpr uint32_t kTf32Bits = 0xFFFFE000;
// What turns an exponent of five bits into one of eight.
inline constexpr uint32_t kHalfRebias = 112;

constexpr bool is_among(DataFormat format, uint32_t set) {
  return (set >> static_cast<int>(format) & 1) != 0;
}
// Whether 16 elements share an exponent.
constexpr bool is_block(DataFormat format) { return is_among(format, 0x88CC); }
// Whether its exponent has five bits.
constexpr bool is_half(DataFormat format) { return is_among(format, 0x4C0E); }

constexpr uint32_t element_bits(DataFormat format) {
  const uint32_t size = static_cast<uint32_t>(format) % 4;
  return size < 3 ? 32 >> size : (static_cast<uint32_t>(format) < 8 ? 4 : 2);
}

// Orders floats, and integers with a sign and a magnitude, as signed integers. -0 is below +0.
constexpr int32_t rank_of(uint32_t bits) {
  return static_cast<int32_t>(bits ^
                              (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) >> 1));
}

// Between two's complement, and a sign and a magnitude. It is its own inverse.
constexpr uint32_t swap_integer_form(uint32_t bits) {
  return (bits & kSign) != 0 ? kSign | (0 - bits) : bits;
}
constexpr int32_t integer_of(uint32_t sign_and_magnitude) {
  const auto magnitude = static_cast<int32_t>(sign_and_magnitude & ~kSign);
  return (sign_and_magnitude & kSign) != 0 ? -magnitude : magnitude;
}

constexpr uint32_t without_subnormal(uint32_t bits) {
  return (bits & kExponent) == 0 ? bits & kSign : bits;
}

// A 16-bit float here has no infinity or NaN. Narrowing truncates, and saturates.
constexpr uint32_t widen_half(uint32_t half) {
  const uint32_t sign = (half & 0x8000) << 16;
  return (half & 0x7C00) == 0 ? sign : sign | (((half & 0x7FFF) << 13) + (kHalfRebias << 23));
}
constexpr uint32_t narrow_to_half(uint32_t bits) {
  const uint32_t sign = bits >> 16 & 0x8000;
  if (bits_of(bits, 23, 8) <= kHalfRebias) return sign;
  return sign | std::min(((bits & ~kSign) - (kHalfRebias << 23)) >> 13, 0x7FFFU);
}

// A source register holds such a float with its exponent as it is.
constexpr uint32_t half_to_source(uint32_t half) {
  return (half & 0x8000) << 16 | (half & 0x7FFF) << 13;
}
constexpr uint32_t source_to_half(uint32_t bits) {
  return (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF);
}

// The hardware's Dst keeps a float's exponent in its lowest bits, which shows when the same 16 bits
// are used in two formats. Our cells hold a bf16 as the top of an f32, and these give the
// hardware's view of them.
constexpr uint32_t cell_to_raw(uint32_t cell) {
  return (cell >> 16 & 0x8000) | bits_of(cell, 16, 7) << 8 | bits_of(cell, 23, 8);
}
constexpr uint32_t raw_to_cell(uint32_t raw) {
  return (raw & 0x8000) << 16 | bits_of(raw, 0, 8) << 23 | bits_of(raw, 8, 7) << 16;
}
constexpr uint32_t cell_to_half(uint32_t cell) {
  const uint32_t raw = cell_to_raw(cell);
  return (raw & 0x8000) | bits_of(raw, 0, 5) << 10 | bits_of(raw, 5, 10);
}
constexpr uint32_t half_to_cell(uint32_t half) {
  return raw_to_cell((half & 0x8000) | bits_of(half, 0, 10) << 5 | bits_of(half, 10, 5));
}

}  // namespace drypod::tile::tensix
