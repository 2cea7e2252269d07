#pragma once

#include <cstdint>

namespace drypod::simd {

// A row-major matrix, to be used as it is or transposed.
template <typename T>
struct Factor {
  const T* data;
  int64_t row_stride;  // in elements, of the matrix as stored; at least its width
  bool transposed;
};

struct MatmulShape {
  int64_t m;
  int64_t n;
  int64_t k;
};

// Floats are summed in runs of this many products, which are then added up, as on a TPU.
inline constexpr int64_t kSumLength = 128;

// out[m, n] = lhs[m, k] * rhs[k, n], added to what `out` holds if `accumulate`. `out` is dense.
// Runs on the calling thread alone, and equal inputs give equal bits. Integers wrap.
// Several threads may call at once.
void matmul(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out, bool accumulate);
void matmul(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
            bool accumulate);

// The bits of a bf16. A CPU that has a dot product for them takes subnormals for zeros.
using Bf16 = uint16_t;
void matmul(MatmulShape shape, Factor<Bf16> lhs, Factor<Bf16> rhs, float* out, bool accumulate);

}  // namespace drypod::simd
