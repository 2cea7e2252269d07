#pragma once

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/simd/kernels.h"

// The groups of kernels that kernels.h chooses among. Each gives null for what it does not cover.
namespace drypod::simd {

Kernel transcendental_kernel(LaneOp op);

// Operations that are too rare to vectorise.
Kernel scalar_lane_kernel(LaneOp op);

// Floats of 8 bits or fewer.
Kernel widen_small_float_kernel(ElementType type);
Kernel narrow_small_float_kernel(ElementType type);

}  // namespace drypod::simd
