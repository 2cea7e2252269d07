#pragma once

#include <string>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/pod/pod.h"

namespace drypod {

// Which host owns each chip. Hosts get equal shares, give or take a chip, in blocks that are as
// near to cubes as can be, so that few links cross between hosts. Every host works out the same
// answer. Immutable, so thread-safe.
class Placement {
 public:
  // `hosts` must not exceed the number of chips.
  Placement(const Pod& pod, int hosts);

  HostId host_of(ChipId chip) const { return hosts_[chip]; }
  // In rising order.
  const std::vector<ChipId>& chips_of(HostId host) const { return chips_[host]; }

 private:
  std::vector<HostId> hosts_;
  std::vector<std::vector<ChipId>> chips_;
};

// Such as "chips 4-7" or, for a block that takes many ranges, "64 chips in x 0-3, y 4-7, z 0-3".
std::string describe_block(const Pod& pod, const std::vector<ChipId>& chips);

}  // namespace drypod
