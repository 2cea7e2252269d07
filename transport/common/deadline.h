#pragma once

#include <algorithm>
#include <chrono>

namespace drypod::transport {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

// Cuts the limit to a year, so that `Duration::max()` does not overflow the clock.
template <typename Duration>
Deadline deadline_after(Duration limit) {
  return Clock::now() + std::clamp<Duration>(limit, Duration::zero(), std::chrono::years{1});
}

}  // namespace drypod::transport
