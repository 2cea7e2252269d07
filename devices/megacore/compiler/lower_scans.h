#pragma once

#include "drypod/devices/megacore/compiler/builder.h"

namespace drypod::megacore {

// Gives every element of the op's result the number of lanes that are set in a mask, or the index
// of the first.
void lower_mask_reduction(Builder& builder);

}  // namespace drypod::megacore
