#pragma once

#include <cstddef>
#include <cstdint>

// The inner loops of the Tensix coprocessor. Its cells hold the bits of an f32, and 16 make a row.
namespace drypod::simd {

// Each 16 bits become the top of a cell.
void widen_halves(const std::byte* from, size_t count, uint32_t* to);

// Cells, and bits to apply to each.
struct Cells {
  const uint32_t* data;
  uint32_t bits;
};

// Adds to `rows` rows of `out`, a multiple of four, the product of as many rows of `left` and 16 of
// `right`. Only the given bits of their cells count. With `to_bf16` it rounds, with ties away from
// zero. It stops before four rows that would not all be finite, and returns how many it has done.
size_t multiply_rows(Cells left, Cells right, uint32_t* out, size_t rows, bool to_bf16);

// a * b + c in 32 lanes, rounded once. The given bits of `a` and `c` are flipped first. Every NaN
// comes out as one positive NaN.
void multiply_add_lanes(Cells a, const uint32_t* b, Cells c, uint32_t* out,
                        bool keeps_negative_zero);

}  // namespace drypod::simd
