#pragma once

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/simd/kernels.h"

// The parts of kernels.h that have a file of their own. Each gives null for what it does not cover.
namespace drypod::simd {

Kernel transcendental_kernel(LaneOp op);

// Operations that are too rare to vectorise.
Kernel scalar_lane_kernel(LaneOp op);

// Floats of 8 bits or fewer.
Kernel widen_small_float_kernel(ElementType type);
Kernel narrow_small_float_kernel(ElementType type);

}  // namespace drypod::simd
