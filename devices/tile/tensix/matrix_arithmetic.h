#pragma once

#include <cstdint>
#include <span>

#include "drypod/devices/tile/tensix/dst.h"

namespace drypod::tile::tensix {

// The sums and products of the matrix unit. `a` and `b` are rows of SrcA and SrcB.
//
// Its multiplier takes 5 bits of SrcA by 7 of SrcB, so a product is the sum of up to four phases.
// Bit 0 of a phase's number chooses SrcA's low part, and bit 1 SrcB's. It has no NaN: the largest
// exponent is an ordinary one to an input, and a result that needs it is an infinity. So zero times
// anything is zero. Sums are formed in f32 and rounded to Dst, with ties away from zero.
struct Arithmetic {
  enum Kind : uint8_t { kFloats, kHalves, kIntegers };

  // Adds the product of as many rows of `b` as `out` has, and 16 of `a`. `phases` has a bit for
  // each.
  void multiply(const Row* a, const Row* b, uint32_t phases, std::span<Row> out) const;
  // These work cell by cell.
  void multiply_cells(const Row* a, const Row* b, uint32_t phase, std::span<Row> out) const;
  void add_cells(const Row* a, const Row* b, bool accumulates, std::span<Row> out) const;

  Kind kind;
  bool is_wide;  // Dst
  // Those of a cell that its format has.
  uint32_t bits_of_a;
  uint32_t bits_of_b;
};

}  // namespace drypod::tile::tensix
