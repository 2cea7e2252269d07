#pragma once

#include <span>
#include <string>

#include "drypod/scheduler/profile/planes.h"

namespace drypod::scheduler {

// The whole pod in Chrome's trace format, which Perfetto opens.
std::string encode_chrome_trace(const timing::Simulator& simulator, std::span<const Plane> planes);

}  // namespace drypod::scheduler
