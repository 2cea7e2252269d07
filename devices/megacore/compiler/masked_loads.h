#pragma once

#include <vector>

#include "drypod/devices/megacore/mosaic/ir.h"

// A race with another core is found only after the run, too late to follow what the read gave. So
// where a load feeds nothing but a select, the part that the select lets through is logged too, and
// a race outside that part is only a warning.
namespace drypod::megacore {

class Builder;

// An attribute of such a load, and an op of our own that stands before its select.
inline constexpr const char* kMayBeMasked = "drypod.may_be_masked";
inline constexpr const char* kUseOfLoad = "drypod.use_of_load";

// Finds such loads, if the kernel names another core. `uses` counts each value's, and is updated.
void mark_masked_loads(mosaic::Block& body, const std::vector<mosaic::Type>& types,
                       std::vector<int>& uses);

void lower_use_of_load(Builder& builder);

}  // namespace drypod::megacore
