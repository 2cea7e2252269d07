#pragma once

#include <memory>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/devices/interface/run_options.h"
#include "drypod/devices/interface/target.h"

// Creates the device or target for a chip of any family. Any thread may call these. They throw
// InputError if the description of the chip is invalid.
namespace drypod::devices {

class Device;

std::unique_ptr<Device> make_device(const ChipSpec& chip, RunOptions options);
std::unique_ptr<Target> make_target(const ChipSpec& chip);

// The chip that the host device emulates when it runs a TPU's kernels.
ChipSpec host_chip();
// Each gives one for each island, and last one for the host device.
std::vector<std::unique_ptr<Device>> make_devices(const Pod& pod, RunOptions options);
std::vector<std::unique_ptr<Target>> make_targets(const Pod& pod);

}  // namespace drypod::devices
