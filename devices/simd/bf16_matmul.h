#pragma once

#include "drypod/devices/simd/matmul.h"

namespace drypod::simd {

bool has_bf16_dot_product();

// As `matmul`, with that instruction. Only a CPU that has it may call this.
void multiply_pairs(MatmulShape shape, Factor<Bf16> lhs, Factor<Bf16> rhs, float* out,
                    bool accumulate);

}  // namespace drypod::simd
