#pragma once

#include <memory>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/devices/interface/device.h"
#include "drypod/devices/interface/target.h"

// For a chip of any family. These throw InputError if its description is wrong.
namespace drypod::devices {

std::unique_ptr<Device> make_device(const ChipSpec& chip, RunOptions options);
std::unique_ptr<Target> make_target(const ChipSpec& chip);

// What the host device passes for, to run a TPU's kernels.
ChipSpec host_chip();
// Each gives one for each island, and last one for the host device.
std::vector<std::unique_ptr<Device>> make_devices(const Pod& pod, RunOptions options);
std::vector<std::unique_ptr<Target>> make_targets(const Pod& pod);

}  // namespace drypod::devices
