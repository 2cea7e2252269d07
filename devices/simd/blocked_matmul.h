#pragma once

#include <cstddef>
#include <cstdint>

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/simd/matmul.h"

namespace drypod::simd {

// A batch of matrix products at a TPU's default precision, cut into tiles of the result that any
// threads may compute at once. It sums as a kernel's product does.
//
// Each run of kSumLength along the contraction is rounded just before it is multiplied, while it is
// in the cache. So no rounded copy of a whole operand is ever made.
class BlockedMatmul {
 public:
  // Dense matrices, one after another. Both are f32 or bf16, or else both are i8.
  struct Operand {
    const std::byte* data;
    ElementType type;
    bool contracts_last;
  };

  // `out` is dense, and of f32 or i32. The tiles depend on the shape alone, and so the bits do.
  BlockedMatmul(int64_t batches, MatmulShape shape, Operand lhs, Operand rhs, std::byte* out);

  int64_t tiles() const { return batches_ * row_tiles_ * column_tiles_; }
  void compute(int64_t tile) const;

 private:
  template <typename Lane, typename Sum>
  void compute_as(int64_t tile) const;

  int64_t batches_;
  MatmulShape shape_;
  Operand lhs_;
  Operand rhs_;
  std::byte* out_;
  int64_t row_tiles_;
  int64_t column_tiles_;
};

}  // namespace drypod::simd
