#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "drypod/core/pod/placement.h"

namespace drypod::scheduler {

// Says which host has each device, and whether the device is inline. Immutable, so any thread may
// call it.
class Hosting {
 public:
  Hosting(const Pod& pod, int hosts, std::vector<ChipId> inline_devices)
      : placement_(pod, hosts), chips_(pod.devices()), inline_devices_(std::move(inline_devices)) {
    std::ranges::sort(inline_devices_);
  }

  bool has(ChipId device) const { return device >= kHostDevice && device < chips_; }
  HostId host_of(ChipId device) const {
    return device == kHostDevice ? kCoordinatorHost : placement_.host_of(device);
  }
  // Whether it takes no command buffers, so that the coordinator hands it one command at a time.
  bool is_inline(ChipId device) const {
    return std::ranges::binary_search(inline_devices_, device);
  }

 private:
  Placement placement_;
  int chips_;
  std::vector<ChipId> inline_devices_;
};

}  // namespace drypod::scheduler
