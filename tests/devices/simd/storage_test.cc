// Kernels that handle elements as they are stored: conversions and transposes.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <ios>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/simd/kernels.h"
#include "harness.h"

namespace drypod::simd {
namespace {

using enum ElementType;

constexpr uint32_t kSign = 0x80000000;
constexpr int kNoCode = -1;

// A signed float type, by the codes that ml_dtypes gives it.
struct Format {
  ElementType type;
  int mantissa_bits;
  double largest;
  uint32_t largest_code;
  int infinity_code;
  uint32_t nan_code;  // what a positive NaN becomes
  bool negative_zero;

  uint32_t sign() const { return 1U << (bit_width(type) - 1); }

  // In units of the smallest subnormal.
  double steps(uint32_t code) const {
    const int exponent = static_cast<int>(code >> mantissa_bits);
    const uint32_t one = 1U << mantissa_bits;
    return exponent == 0 ? code : std::ldexp(one + code % one, exponent - 1);
  }
};

constexpr auto kFormats = std::to_array<Format>({
    {kF4E2M1FN, 1, 6, 0x7, kNoCode, 0x8, true},
    {kF8E3M4, 4, 15.5, 0x6F, 0x70, 0x78, true},
    {kF8E4M3, 3, 240, 0x77, 0x78, 0x7C, true},
    {kF8E4M3FN, 3, 448, 0x7E, kNoCode, 0x7F, true},
    {kF8E4M3FNUZ, 3, 240, 0x7F, kNoCode, 0x80, false},
    {kF8E4M3B11FNUZ, 3, 30, 0x7F, kNoCode, 0x80, false},
    {kF8E5M2, 2, 57344, 0x7B, 0x7C, 0x7E, true},
    {kF8E5M2FNUZ, 2, 57344, 0x7F, kNoCode, 0x80, false},
    {kF16, 10, 65504, 0x7BFF, 0x7C00, 0x7E00, true},
    {kBF16, 7, 0x1.fep127, 0x7F7F, 0x7F80, 0x7FC0, true},
});

uint32_t bits_of(double x) { return std::bit_cast<uint32_t>(static_cast<float>(x)); }

// The values of the codes from 0 to one past the largest.
std::vector<double> magnitudes(const Format& format) {
  const double step = format.largest / format.steps(format.largest_code);
  std::vector<double> values(format.largest_code + 2);
  for (uint32_t code = 0; code < values.size(); ++code) values[code] = format.steps(code) * step;
  return values;
}

// Searches `values` for the nearest.
uint32_t encode(const Format& format, const std::vector<double>& values, float x) {
  const uint32_t sign = std::signbit(x) ? format.sign() : 0;
  if (std::isnan(x)) {
    if (format.type == kBF16 || !format.negative_zero) return format.nan_code;
    return format.nan_code ^ sign;
  }
  const double size = format.type == kBF16 && std::abs(x) < FLT_MIN ? 0 : std::abs(x);
  uint32_t code = std::lower_bound(values.begin(), values.end() - 1, size) - values.begin();
  if (code > 0) {
    const double middle = (values[code - 1] + values[code]) / 2;
    if (size < middle || (size == middle && code % 2 == 1)) --code;
  }
  if (code > format.largest_code) {
    if (format.type == kF4E2M1FN) return sign | format.largest_code;
    return sign | (format.infinity_code == kNoCode ? format.nan_code : format.infinity_code);
  }
  return code == 0 && !format.negative_zero ? 0 : sign | code;
}

std::vector<uint32_t> every_code(ElementType type) {
  std::vector<uint32_t> codes(size_t{1} << bit_width(type));
  std::iota(codes.begin(), codes.end(), 0);
  return codes;
}

std::vector<uint32_t> run(Kernel kernel, const std::vector<uint32_t>& values, int from_bytes,
                          int to_bytes) {
  const Extent extent = {.rows = 1, .cols = std::ssize(values)};
  Block in(extent, from_bytes);
  in.fill([next = values.begin()]() mutable { return *next++; });
  Block out(extent, to_bytes);
  const Source source = in.source();
  kernel(extent, out.target(), &source);
  return out.elements();
}

std::vector<uint32_t> widen(ElementType type, const std::vector<uint32_t>& codes, bool is_signed) {
  return run(widen_kernel(type, is_signed), codes, storage_bytes(type), 4);
}

std::vector<uint32_t> narrow(ElementType type, const std::vector<uint32_t>& lanes) {
  return run(narrow_kernel(type), lanes, 4, storage_bytes(type));
}

class StorageTest : public TargetTest {
 protected:
  std::vector<uint32_t> random_words(size_t count) {
    std::vector<uint32_t> words(count);
    std::ranges::generate(words, [&] { return random_(); });
    return words;
  }

  // Compares blocks of every width and form with the same kernel on single elements.
  void check_blocks(Kernel kernel, int from_bits, int from_bytes, int to_bytes) {
    for (const int64_t cols : kWidths) {
      for (const Form form : kForms) {
        const Extent extent = {.rows = 3, .cols = cols};
        const Flush flush = random_() % 4 == 0 ? Flush::kStart : Flush::kEnd;
        Operand in(form, extent, from_bytes, flush);
        in.block().fill([&] { return random_() >> (32 - from_bits); });
        Block out(extent, to_bytes, random_() % 2 == 0 ? 0 : 1, flush);
        const Source source = in.source();
        kernel(extent, out.target(), &source);
        for (int64_t row = 0; row < extent.rows; ++row) {
          for (int64_t col = 0; col < cols; ++col) {
            ASSERT_EQ(out.get(row, col), apply_once(kernel, {in.get(row, col)}))
                << "at " << row << ", " << col << " of " << cols;
          }
        }
        ASSERT_TRUE(out.surroundings_intact());
      }
    }
  }
};
DRYPOD_ON_EVERY_TARGET(StorageTest);

TEST_P(StorageTest, IntegersWidenBySignOrZeros) {
  for (const ElementType type : {kI1, kI2, kI4, kI8, kI16}) {
    const std::vector<uint32_t> codes = every_code(type);
    std::vector<uint32_t> extended = codes;
    for (uint32_t& code : extended) code -= code >= codes.size() / 2 ? codes.size() : 0;
    EXPECT_EQ(widen(type, codes, false), codes) << name_of(type);
    EXPECT_EQ(widen(type, codes, true), extended) << name_of(type);
  }
}

TEST_P(StorageTest, IntegersNarrowToTheirLowBits) {
  for (const ElementType type : {kI1, kI2, kI4, kI8, kI16}) {
    const std::vector<uint32_t> codes = every_code(type);
    std::vector<uint32_t> lanes = codes;
    for (uint32_t& lane : lanes) lane |= random_() << bit_width(type);
    EXPECT_EQ(narrow(type, lanes), codes) << name_of(type);
  }
}

TEST_P(StorageTest, WordsAreCopied) {
  const std::vector<uint32_t> words = random_words(5000);
  for (const ElementType type : {kI32, kF32}) {
    EXPECT_EQ(widen(type, words, false), words);
    EXPECT_EQ(widen(type, words, true), words);
    EXPECT_EQ(narrow(type, words), words);
  }
}

TEST_P(StorageTest, EveryFloatCodeWidensExactly) {
  for (const Format& format : kFormats) {
    const std::vector<double> values = magnitudes(format);
    const std::vector<uint32_t> got = widen(format.type, every_code(format.type), false);
    for (uint32_t code = 0; code < got.size(); ++code) {
      const uint32_t rest = code % format.sign();
      const uint32_t sign = code == rest ? 0 : kSign;
      if (static_cast<int>(rest) == format.infinity_code) {
        ASSERT_EQ(got[code], sign | bits_of(INFINITY)) << name_of(format.type) << " " << code;
      } else if (rest > format.largest_code || (code == format.sign() && !format.negative_zero)) {
        ASSERT_TRUE(std::isnan(std::bit_cast<float>(got[code])))
            << name_of(format.type) << " " << code;
      } else {
        ASSERT_EQ(got[code], sign | bits_of(values[rest])) << name_of(format.type) << " " << code;
      }
    }
  }
}

TEST_P(StorageTest, Bf16WidensWithEveryBitKept) {
  std::vector<uint32_t> want = every_code(kBF16);
  for (uint32_t& code : want) code <<= 16;
  EXPECT_EQ(widen(kBF16, every_code(kBF16), false), want);
}

// Tries every value of the type, every halfway point, and the floats next to both.
TEST_P(StorageTest, FloatsNarrowToNearestEven) {
  for (const Format& format : kFormats) {
    const std::vector<double> values = magnitudes(format);
    std::vector<uint32_t> lanes = random_words(20'000);
    const auto add_around = [&](double x) {
      for (const uint32_t bits : {bits_of(x) - 1, bits_of(x), bits_of(x) + 1}) {
        lanes.insert(lanes.end(), {bits, bits ^ kSign});
      }
    };
    for (const double x : {FLT_MIN, INFINITY, NAN}) add_around(x);
    for (size_t code = 0; code + 1 < values.size(); ++code) {
      add_around(values[code]);
      add_around((values[code] + values[code + 1]) / 2);
    }
    const std::vector<uint32_t> got = narrow(format.type, lanes);
    for (size_t i = 0; i < lanes.size(); ++i) {
      ASSERT_EQ(got[i], encode(format, values, std::bit_cast<float>(lanes[i])))
          << name_of(format.type) << " of " << std::hex << lanes[i];
    }
  }
}

TEST_P(StorageTest, E8M0HoldsPowersOfTwo) {
  const std::vector<uint32_t> got = widen(kF8E8M0FNU, every_code(kF8E8M0FNU), false);
  for (uint32_t code = 0; code < 255; ++code) {
    const double power = std::ldexp(1, static_cast<int>(code) - 127);
    EXPECT_EQ(got[code], bits_of(power));
    const uint32_t halfway = bits_of(1.5 * power);
    EXPECT_EQ(narrow(kF8E8M0FNU, {bits_of(power), halfway - 1, halfway}),
              (std::vector{code, code, code + 1}));
  }
  EXPECT_TRUE(std::isnan(std::bit_cast<float>(got[255])));
  EXPECT_EQ(narrow(kF8E8M0FNU, {0, kSign, bits_of(-1), bits_of(INFINITY), bits_of(NAN)}),
            std::vector<uint32_t>(5, 0xFF));
}

TEST_P(StorageTest, ConversionsDoNotDependOnShapeOrPosition) {
  for (int index = 0; index <= static_cast<int>(kF32); ++index) {
    const auto type = static_cast<ElementType>(index);
    SCOPED_TRACE(name_of(type));
    check_blocks(widen_kernel(type, true), bit_width(type), storage_bytes(type), 4);
    check_blocks(narrow_kernel(type), 32, 4, storage_bytes(type));
  }
}

TEST_P(StorageTest, TransposesSwapRowsAndColumns) {
  for (const int bytes : {1, 2, 4}) {
    for (const int64_t rows : {0, 1, 3, 8, 16, 33, 64, 131}) {
      for (const int64_t cols : {0, 1, 4, 7, 16, 37, 64}) {
        for (const Form form : kForms) {
          const Flush flush = random_() % 4 == 0 ? Flush::kStart : Flush::kEnd;
          Operand in(form, {rows, cols}, bytes, flush);
          in.block().fill(random_);
          Block out({cols, rows}, bytes, random_() % 2 == 0 ? 0 : 5, flush);
          const Source source = in.source();
          transpose_kernel(bytes)({rows, cols}, out.target(), &source);
          std::vector<uint32_t> want;
          for (int64_t col = 0; col < cols; ++col) {
            for (int64_t row = 0; row < rows; ++row) want.push_back(in.get(row, col));
          }
          ASSERT_EQ(out.elements(), want) << rows << " by " << cols << " of " << bytes << " bytes";
          ASSERT_TRUE(out.surroundings_intact());
        }
      }
    }
  }
}

TEST_P(StorageTest, TransposesRefuseOtherSizes) {
  EXPECT_THROW(transpose_kernel(8), std::invalid_argument);
}

}  // namespace
}  // namespace drypod::simd
