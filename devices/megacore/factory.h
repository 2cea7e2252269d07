#pragma once

#include <memory>

#include "core/chip_spec.h"
#include "devices/device.h"

namespace drypod::megacore {

// Emulates TPU chips of one kind, which run Mosaic kernels.
std::unique_ptr<devices::Device> make_device(ChipSpec chip, devices::RunOptions options);

}  // namespace drypod::megacore
