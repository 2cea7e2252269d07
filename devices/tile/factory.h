#pragma once

#include <memory>

#include "drypod/core/pod/chip_spec.h"
#include "drypod/devices/interface/device.h"
#include "drypod/devices/interface/target.h"

// Tenstorrent chips, which run TT-Metalium kernels. Both throw InputError for a bad chip file.
namespace drypod::tile {

std::unique_ptr<devices::Device> make_device(ChipSpec chip, devices::RunOptions options);

// Only this needs clang, and only once it is asked for a kernel that is not in the cache.
std::unique_ptr<devices::Target> make_target(const ChipSpec& chip);

}  // namespace drypod::tile
