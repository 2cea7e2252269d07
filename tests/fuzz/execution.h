#pragma once

#include <memory>

#include "drypod/devices/interface/device.h"

namespace drypod::fuzz {

// Runs a kernel for a short while, on zeros and on four chips if it communicates, and checks it if
// it ends. One with large arrays is left out.
void execute(devices::Device& device, const std::shared_ptr<const devices::Executable>& kernel);

}  // namespace drypod::fuzz
