#pragma once

#include <functional>

#include "drypod/devices/checks/inputs.h"

namespace drypod::checks {

// As below, for a log that has been unpacked.
bool is_well_formed(const CoreLog& log, const std::function<const DebugInfo*(ChipId)>& symbols);

// Whether an outcome from other hosts is safe to give to the checker: its logs name only cores,
// sites, semaphores, bytes and events that exist. `symbols` gives null for a chip outside the mesh.
bool is_well_formed(const Outcome& outcome, const std::function<const DebugInfo*(ChipId)>& symbols);

}  // namespace drypod::checks
