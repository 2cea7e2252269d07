#pragma once

#include <cstdint>

#include "devices/simd/matmul.h"

namespace drypod::simd {

// matmul() without OpenBLAS, for shapes with no zero in them. Each element sums its products in
// the order of k.
void tiled_matmul(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out,
                  bool accumulate);
void tiled_matmul(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
                  bool accumulate);

}  // namespace drypod::simd
