#pragma once

#include <memory>

#include "drypod/core/pod/chip_spec.h"
#include "drypod/devices/interface/device.h"

namespace drypod::megacore {

// Emulates TPU chips of one kind, which run Mosaic kernels.
std::unique_ptr<devices::Device> make_device(ChipSpec chip, devices::RunOptions options);

}  // namespace drypod::megacore
