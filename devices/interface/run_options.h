#pragma once

#include <cstdint>
#include <optional>

#include "drypod/core/findings/finding.h"

namespace drypod::devices {

// These hold for every run on a device.
struct RunOptions {
  CheckMode checks = CheckMode::kOn;
  std::optional<uint64_t> seed;  // delays DMAs at random, and yields at every synchronisation
  bool keeps_history = false;    // of each core's events, so that findings come with evidence
  bool is_debugged = false;      // kernels run op by op, in the order of their source
};

}  // namespace drypod::devices
