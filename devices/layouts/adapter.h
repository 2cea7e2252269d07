#pragma once

#include <memory>

#include "drypod/devices/interface/device.h"

namespace drypod::devices {

// Lets a device that emulates its memory in row-major order take arrays in any layout, as a TPU's
// DMA engines do. A kernel sees the same elements either way.
std::unique_ptr<Device> with_any_layout(std::unique_ptr<Device> device);

}  // namespace drypod::devices
