#pragma once

#include <vector>

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

// Marks a DMA out of a subcore's own VMEM, or a wait for one. A push need not name a semaphore.
inline constexpr const char* kIsPush = "drypod.is_push";
// An op of our own, which waits for all pushes that named none.
inline constexpr const char* kFence = "drypod.fence";

// Rewrites the ops whose meaning on a subcore is not a TensorCore's. There a masked load expands, a
// masked store compresses, a load or store of one register is a plain one, and the kernel ends only
// once its pushes have landed.
void use_subcore_forms(mosaic::Block& body, const std::vector<mosaic::Type>& types);

}  // namespace drypod::megacore
