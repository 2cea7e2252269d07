#pragma once

#include <cstdint>
#include <optional>

#include "drypod/core/findings/finding.h"

namespace drypod::devices {

// These hold for every run on a device.
struct RunOptions {
  CheckMode checks = CheckMode::kOn;
  std::optional<uint64_t> seed;  // delays DMAs at random, and yields at every synchronisation
};

}  // namespace drypod::devices
