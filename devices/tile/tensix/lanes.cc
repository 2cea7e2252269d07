#include "drypod/devices/tile/tensix/lanes.h"

#include <fmt/format.h>

#include <bit>

#include "drypod/devices/simd/tensix_rows.h"

namespace drypod::tile::tensix {
namespace {

using Operands = LaneArithmetic::Operands;

constexpr uint32_t kOne = 0x3F800000;

uint32_t next_random(uint32_t state) {
  return state >> 1 | static_cast<uint32_t>(~std::popcount(state & 0x80200003)) << 31;
}

int32_t signed_immediate(Instruction instruction) {
  return static_cast<int32_t>(instruction.word << 8) >> 20;
}

// A negative amount shifts to the right.
uint32_t shift(uint32_t value, int32_t amount, bool keeps_sign) {
  if (amount >= 0) return value << amount % 32;
  const uint32_t places = (0U - amount) % 32;
  return keeps_sign ? static_cast<int32_t>(value) >> places : value >> places;
}

// Seven bits, from a table by the top seven of the mantissa.
uint32_t approximate_reciprocal(uint32_t value) {
  const uint32_t exponent = bits_of(value, 23, 8);
  if (exponent == 0) return (value & kSign) | kExponent;
  if (exponent >= 253) return value & kSign;
  const uint32_t twice_middle = 257 + 2 * bits_of(value, 16, 7);
  const uint32_t mantissa = (65536 + twice_middle / 2) / twice_middle - 128;
  return (value & kSign) | (253 - exponent) << 23 | mantissa << 16;
}

Lanes load_immediate(Instruction instruction, const Lanes& old) {
  const uint32_t half = instruction.field(0, 16);
  switch (instruction.field(16, 4)) {
    case 0:
      return splat(half << 16);
    case 1:
      return splat(half_to_source(half) + (kHalfRebias << 23));
    case 2:
      return splat(half);
    case 4:
      return splat(static_cast<int16_t>(half));
    case 8:
      return each_lane([&](uint32_t i) { return half << 16 | (old[i] & 0xFFFF); });
    case 10:
      return each_lane([&](uint32_t i) { return (old[i] & kBFloat16Bits) | half; });
    default:
      throw Unsupported{"that kind of immediate"};
  }
}

Lanes shuffle(Instruction instruction, const Operands& in) {
  switch (instruction.field(0, 4)) {
    case 3:
      return each_lane([&](uint32_t i) { return in.c[i % 8 != 0 ? i - 1 : i + 7]; });
    case 4:
      return each_lane([&](uint32_t i) { return i % 8 != 0 ? in.c[i - 1] : 0; });
    case 5:
      return each_lane([&](uint32_t i) { return shift(in.b[i], in.c[i], false); });
    case 6:
      return each_lane(
          [&](uint32_t i) { return shift(in.b[i], signed_immediate(instruction), false); });
    default:
      throw Unsupported{"a shuffle among four vector registers"};
  }
}

}  // namespace

void LaneArithmetic::seed(uint32_t value) {
  for (uint32_t i = 0; i < kLanes; ++i) value = next_random(value);
  for (uint32_t i = kLanes; i-- > 0;) random_[i] = value = next_random(next_random(value));
}

Lanes LaneArithmetic::random() {
  const Lanes drawn = random_;
  for (uint32_t& state : random_) state = next_random(state);
  return drawn;
}

// Only Blackhole can negate an operand, and only it has a negative zero among its results.
Lanes LaneArithmetic::multiply_add(const Lanes& a, const Lanes& b, const Lanes& c,
                                   uint32_t negations) const {
  const bool is_blackhole = architecture_ == kBlackhole;
  if (!is_blackhole) negations = 0;
  Lanes result;
  simd::multiply_add_lanes({a.data(), negations << 31}, b.data(), {c.data(), negations >> 1 << 31},
                           result.data(), is_blackhole);
  return result;
}

Lanes LaneArithmetic::compute(Instruction instruction, const Operands& in) {
  const uint32_t mode = instruction.field(0, 4);
  const uint32_t immediate = instruction.field(12, 12);
  const bool is_blackhole = architecture_ == kBlackhole;
  const Lanes& c = in.c;
  const Lanes& d = in.d;
  const auto of_c = [&](const auto& function) {
    return each_lane([&](uint32_t i) { return function(c[i]); });
  };
  const auto with_field = [&](uint32_t field, const Lanes& from, int places) {
    return each_lane([&](uint32_t i) { return (c[i] & ~field) | (from[i] << places & field); });
  };
  switch (instruction.opcode()) {
    using enum Opcode;
    case kMultiplyAdd:
    case kAddFloats:
    case kMultiplyFloats:
      return multiply_add(in.a, in.b, c, mode);
    case kMultiplyImmediate:
      return multiply_add(d, splat(instruction.field(8, 16) << 16), splat(0), mode >> 1 & 1);
    case kAddImmediate:
      return multiply_add(splat(instruction.field(8, 16) << 16), splat(kOne), d, mode & 2);
    case kLoadImmediate:
      return load_immediate(instruction, d);
    case kMove:
      if (mode == 8 && instruction.field(8, 4) == 9) return random();
      if (mode == 8) throw Unsupported{"reading the vector unit's configuration"};
      return of_c([&](uint32_t x) { return x ^ mode << 31; });

    case kScaleExponent:
      if (mode % 2 == 0) return with_field(kExponent, splat(immediate), 23);
      return of_c([&](uint32_t x) {
        const uint32_t scaled = (x + (immediate << 23)) & kExponent;
        return (~x & kExponent) == 0 ? x : (x & ~kExponent) | scaled;
      });
    case kExtractExponent:
      return of_c([&](uint32_t x) { return bits_of(x, 23, 8) - (mode % 2 != 0 ? 0 : 127); });
    case kExtractMantissa:
      return of_c([&](uint32_t x) { return bits_of(x, 0, 23) | (~mode & 1) << 23; });
    case kSetExponent:
      return with_field(kExponent, mode == 1 ? splat(immediate) : d, mode == 2 ? 0 : 23);
    case kSetMantissa:
      return with_field(kMantissa, mode == 1 ? splat(immediate << 11) : d, 0);
    case kSetSign:
      return with_field(kSign, mode == 1 ? splat(immediate << 31) : d, 0);
    case kAbsolute:
      // A negative NaN stays as it is.
      if (mode == 1) return of_c([](uint32_t x) { return x > 0xFF800000 ? x : x & ~kSign; });
      return of_c([](uint32_t x) { return (x & kSign) != 0 ? 0 - x : x; });
    case kRound:
      return round(instruction, in);
    case kCast:
      if (mode == 3) return of_c(swap_integer_form);
      if (mode == 2) return of_c([](uint32_t x) { return (x & kSign) != 0 ? 0 - x : x; });
      return of_c([](uint32_t x) {
        return (x & kSign) |
               std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(x & ~kSign)));
      });
    case kReciprocal:
      if (mode != 0) throw Unsupported{"that approximation of the vector unit"};
      return of_c(approximate_reciprocal);

    case kAddIntegers:
      if (mode % 2 != 0) return of_c([&](uint32_t x) { return x + signed_immediate(instruction); });
      if ((mode & 2) != 0) return each_lane([&](uint32_t i) { return c[i] - d[i]; });
      return each_lane([&](uint32_t i) { return c[i] + d[i]; });
    case kMultiplyIntegers:
      return each_lane([&](uint32_t i) {
        const uint64_t product = uint64_t{bits_of(in.a[i], 0, 23)} * bits_of(in.b[i], 0, 23);
        return bits_of(product >> mode % 2 * 23, 0, 23);
      });
    case kShift: {
      const Lanes& value = is_blackhole && (mode & 5) == 5 ? c : d;
      const bool keeps_sign = is_blackhole && (mode & 2) != 0;
      if (mode % 2 == 0) {
        return each_lane([&](uint32_t i) { return shift(value[i], c[i], keeps_sign); });
      }
      const int32_t amount = signed_immediate(instruction);
      return each_lane([&](uint32_t i) { return shift(value[i], amount, keeps_sign); });
    }
    case kShuffle:
      return shuffle(instruction, in);
    case kAnd:
    case kOr: {
      const Lanes& other = is_blackhole && mode == 1 ? in.b : d;
      if (instruction.opcode() == kOr)
        return each_lane([&](uint32_t i) { return c[i] | other[i]; });
      return each_lane([&](uint32_t i) { return c[i] & other[i]; });
    }
    case kXor:
      return each_lane([&](uint32_t i) { return c[i] ^ d[i]; });
    case kNot:
      return of_c([](uint32_t x) { return ~x; });
    case kLeadingZeros:
      return of_c([&](uint32_t x) { return std::countl_zero((mode & 4) != 0 ? x & ~kSign : x); });
    case kGreater:
      return each_lane([&](uint32_t i) { return rank_of(d[i]) > rank_of(c[i]) ? ~0U : 0; });
    case kAtMost:
      return each_lane([&](uint32_t i) { return rank_of(d[i]) <= rank_of(c[i]) ? ~0U : 0; });
    default:
      throw Unsupported{fmt::format("the instruction {:#010x}", instruction.word)};
  }
}

// A value is rounded up if the fraction that is dropped, as 23 bits, reaches a threshold.
Lanes LaneArithmetic::round(Instruction instruction, const Operands& in) {
  enum Target { kHalf, kBFloat, kByte, kSignedByte, kByteOfInteger, kSignedByteOfInteger, kShort };
  const uint32_t target = instruction.field(0, 3);
  const uint32_t way = instruction.field(21, 2);
  const Lanes threshold = way == 1 ? random() : splat(way == 0 ? 1 << 22 : kMantissa);
  if (target <= kBFloat) {
    const int dropped = target == kHalf ? 13 : 16;
    return each_lane([&](uint32_t i) {
      const uint32_t x = in.c[i];
      const uint32_t fraction = x << (23 - dropped) & kMantissa;
      const uint32_t rounded = ((x >> dropped) + (fraction >= (threshold[i] & kMantissa) ? 1 : 0))
                               << dropped;
      return (x & kExponent) == 0 ? 0 : ((~x & kExponent) == 0 ? x & ~kMantissa : rounded);
    });
  }
  const bool is_signed = target % 2 != 0;
  const uint32_t most = (target >= kShort ? 0xFFFF : 0xFF) >> (is_signed ? 1 : 0);
  return each_lane([&](uint32_t i) {
    const uint32_t x = in.c[i];
    uint64_t fixed = 0;
    if (target == kByteOfInteger || target == kSignedByteOfInteger) {
      const uint32_t places = instruction.bit(3) ? instruction.field(16, 5) : in.b[i] % 32;
      fixed = uint64_t{x & ~kSign} << 23 >> places;
    } else if (const uint32_t exponent = bits_of(x, 23, 8); exponent >= 126) {
      fixed = uint64_t{(x & kMantissa) | 1 << 23} << std::min(exponent - 126, 20U) >> 1;
    }
    const bool rounds_up = fixed != 0 && (fixed & kMantissa) >= (threshold[i] & kMantissa);
    const auto magnitude =
        static_cast<uint32_t>(std::min<uint64_t>((fixed >> 23) + (rounds_up ? 1 : 0), most));
    return is_signed && magnitude != 0 ? (x & kSign) | magnitude : magnitude;
  });
}

}  // namespace drypod::tile::tensix
