#include "drypod/devices/tile/tensix/matrix_arithmetic.h"

#include <bit>
#include <cmath>
#include <utility>

#include "drypod/devices/simd/tensix_rows.h"
#include "drypod/devices/tile/tensix/formats.h"

namespace drypod::tile::tensix {
namespace {

// A part of an operand is its value with the bits of `kept`, less its value with those of `taken`.
struct Part {
  uint32_t kept;
  uint32_t taken;
};
enum Parts : uint32_t { kHigh = 1, kLow = 2, kBoth = 3 };

Part part_of(uint32_t parts, uint32_t high, uint32_t whole) {
  return parts == kHigh ? Part{high, 0} : Part{whole, parts == kLow ? high : 0};
}
Part part_of_a(const Arithmetic& how, uint32_t parts) {
  if (how.kind == Arithmetic::kIntegers) return part_of(parts, 0xFF9C0000, 0xFF9FE000);
  return part_of(parts, 0xFFF80000, 0xFFFFC000 & how.bits_of_a);
}
Part part_of_b(const Arithmetic& how, uint32_t parts) {
  return part_of(parts, 0xFFFE0000 & how.bits_of_b, how.bits_of_b);
}

float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
float float_of(uint32_t cell, Part part) {
  return as_float(cell & part.kept) - as_float(cell & part.taken);
}

// The functions from here to `store` serve every kind and every value, slowly.
double value_of(Arithmetic::Kind kind, uint32_t cell) {
  if ((cell & kExponent) == 0) return 0;
  if (kind == Arithmetic::kIntegers) return integer_of((cell & kSign) | bits_of(cell, 13, 10));
  const int bias = kind == Arithmetic::kHalves ? 15 : 127;
  return std::ldexp(as_float((cell & ~kExponent) | 127 << 23) * 1.0,
                    static_cast<int>(bits_of(cell, 23, 8)) - bias);
}

double value_of(const Arithmetic& how, uint32_t cell, Part part) {
  return value_of(how.kind, cell & part.kept) - value_of(how.kind, cell & part.taken);
}

double load(const Arithmetic& how, uint32_t cell) {
  if (how.kind == Arithmetic::kIntegers) return integer_of(cell);
  const bool holds_half = how.kind == Arithmetic::kHalves && !how.is_wide;
  return value_of(Arithmetic::kFloats, holds_half ? widen_half(cell_to_half(cell)) : cell);
}

uint32_t store(const Arithmetic& how, double value) {
  if (how.kind == Arithmetic::kIntegers) {
    return swap_integer_form(static_cast<int32_t>(std::clamp(value, -2147483647.0, 2147483647.0)));
  }
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value) + 0.0F);
  if (how.is_wide) return bits;
  if (how.kind == Arithmetic::kHalves) return half_to_cell(narrow_to_half(bits + 0x1000));
  return (bits + 0x8000) & kBFloat16Bits;
}

// Gives each cell `fast(row, column)`, or `slow` in a row where that is not finite.
template <typename Fast, typename Slow>
void fill(const Arithmetic& how, std::span<Row> out, const Fast& fast, const Slow& slow) {
  const uint32_t half = how.is_wide ? 0 : 0x8000;
  const uint32_t kept = how.is_wide ? ~0U : kBFloat16Bits;
  for (size_t row = 0; row < out.size(); ++row) {
    Row cells;
    uint32_t overflow = 0;
    for (uint32_t i = 0; i < kColumns; ++i) {
      const auto bits = std::bit_cast<uint32_t>(fast(row, i) + 0.0F);
      overflow |= (bits & kExponent) + (1 << 23);
      cells[i] = (bits + half) & kept;
    }
    const bool needs_care = how.kind != Arithmetic::kFloats || (overflow & kSign) != 0;
    for (uint32_t i = 0; needs_care && i < kColumns; ++i) cells[i] = store(how, slow(row, i));
    out[row] = cells;
  }
}

void multiply_parts(const Arithmetic& how, const Row* a, Part of_a, const Row* b, Part of_b,
                    std::span<Row> out) {
  size_t done = 0;
  if (how.kind == Arithmetic::kFloats) {
    std::array<Row, 16> low_a;
    std::array<Row, 8> low_b;
    const auto isolate = [](const Row* rows, Part part, std::span<Row> spare) {
      if (part.taken == 0) return rows->data();
      for (size_t row = 0; row < spare.size(); ++row) {
        for (uint32_t i = 0; i < kColumns; ++i) {
          spare[row][i] = std::bit_cast<uint32_t>(float_of(rows[row][i], part));
        }
      }
      return std::as_const(spare[0]).data();
    };
    done = simd::multiply_rows(
        {isolate(b, of_b, std::span(low_b).first(out.size())), of_b.taken == 0 ? of_b.kept : ~0U},
        {isolate(a, of_a, low_a), of_a.taken == 0 ? of_a.kept : ~0U}, out[0].data(), out.size(),
        !how.is_wide);
  }
  for (size_t row = done; row < out.size(); ++row) {
    for (uint32_t i = 0; i < kColumns; ++i) {
      double sum = load(how, out[row][i]);
      for (uint32_t k = 0; k < 16; ++k) {
        sum += value_of(how, b[row][k], of_b) * value_of(how, a[k][i], of_a);
      }
      out[row][i] = store(how, sum);
    }
  }
}

}  // namespace

void Arithmetic::multiply(const Row* a, const Row* b, uint32_t phases, std::span<Row> out) const {
  const auto add = [&](uint32_t parts_of_a, uint32_t parts_of_b) {
    if (parts_of_a == 0) return;
    multiply_parts(*this, a, part_of_a(*this, parts_of_a), b, part_of_b(*this, parts_of_b), out);
  };
  if (phases % 4 == phases / 4) return add(phases % 4, kBoth);
  add(phases % 4, kHigh);
  add(phases / 4, kLow);
}

void Arithmetic::multiply_cells(const Row* a, const Row* b, uint32_t phase,
                                std::span<Row> out) const {
  const Part of_a = part_of_a(*this, phase % 2 == 0 ? kHigh : kLow);
  const Part of_b = part_of_b(*this, phase / 2 == 0 ? kHigh : kLow);
  fill(
      *this, out,
      [&](size_t row, uint32_t i) {
        return as_float(out[row][i]) + float_of(a[row][i], of_a) * float_of(b[row][i], of_b);
      },
      [&](size_t row, uint32_t i) {
        return load(*this, out[row][i]) +
               value_of(*this, a[row][i], of_a) * value_of(*this, b[row][i], of_b);
      });
}

void Arithmetic::add_cells(const Row* a, const Row* b, bool accumulates, std::span<Row> out) const {
  const uint32_t earlier = accumulates ? ~0U : 0;
  fill(
      *this, out,
      [&](size_t row, uint32_t i) {
        // The adder has 11 bits, so it first rounds the smaller term to the larger one's last
        // place. Adding and subtracting a large enough number does that.
        const uint32_t x = a[row][i] & bits_of_a;
        const uint32_t y = b[row][i] & bits_of_b;
        const int32_t exponent =
            std::min(std::max<int32_t>(x & kExponent, y & kExponent), int32_t{240 << 23});
        const float large = as_float(exponent + (13 << 23) + (1 << 22));
        return (as_float(x) + large - large) + (as_float(y) + large - large) +
               as_float(out[row][i] & earlier);
      },
      [&](size_t row, uint32_t i) {
        return value_of(kind, a[row][i] & bits_of_a) + value_of(kind, b[row][i] & bits_of_b) +
               load(*this, out[row][i] & earlier);
      });
}

}  // namespace drypod::tile::tensix
