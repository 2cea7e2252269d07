#pragma once

#include <optional>
#include <span>

#include "drypod/devices/timing/simulator.h"

namespace drypod::timing {

// Simulates the tasks of one execution from `start`, and returns the time at which the last ends.
// `module` is an index into the stats.
Time replay(Simulator& simulator, std::span<const Task> tasks, std::optional<int32_t> module,
            Time start);

}  // namespace drypod::timing
