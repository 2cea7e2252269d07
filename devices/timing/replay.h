#pragma once

#include <span>

#include "drypod/devices/timing/simulator.h"

namespace drypod::timing {

// Simulates the tasks of one execution from `start`, and returns the time at which the last ends.
Time replay(Simulator& simulator, std::span<const Task> tasks, Time start);

}  // namespace drypod::timing
