#pragma once

#include <span>

#include "drypod/devices/timing/simulator.h"

namespace drypod::timing {

// Plays the tasks of one execution from `start`, event by event, and returns when all is over.
Time replay(Simulator& simulator, std::span<const Task> tasks, Time start);

}  // namespace drypod::timing
