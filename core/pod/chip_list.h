#pragma once

#include <string_view>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/pod/pod.h"

namespace drypod {

// Reads "0-3, 8", "all" (the pod's chips) or "host", in the order given. Throws InputError at a
// device that the pod lacks, or that comes twice.
std::vector<ChipId> parse_chip_list(std::string_view text, const Pod& pod);

}  // namespace drypod
