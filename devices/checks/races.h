#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/checks/replay.h"

namespace drypod::checks {

// Finds the races between cores, chips and their transfers in the first of `dispatches`. The
// others follow it in its execution, and count only for the signals that they could send early.
// `work`, if given, is set to the number of steps replayed and of pairs of accesses compared.
std::vector<Finding> find_races(std::span<const DispatchLog* const> dispatches,
                                int64_t* work = nullptr);

}  // namespace drypod::checks
