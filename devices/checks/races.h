#pragma once

#include <span>
#include <vector>

#include "core/finding.h"
#include "devices/checks/replay.h"

namespace drypod::checks {

// Finds the races between cores, chips and their transfers in the first of `dispatches`. The
// others follow it in its execution, and count only for the signals that they could send early.
std::vector<Finding> find_races(std::span<const DispatchLog* const> dispatches);

}  // namespace drypod::checks
