#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "drypod/devices/interface/executable.h"
#include "drypod/devices/timing/network.h"
#include "drypod/devices/timing/timeline.h"
#include "drypod/devices/timing/trace.h"

namespace drypod::timing {

// The totals of a simulation, by kernel, from which the prediction is made.
struct Stats {
  struct ProcessorUse {
    Work work;
    Time busy = 0;
  };
  struct ChipUse {
    int64_t calls = 0;
    Time time = 0;
    std::map<std::pair<int32_t, int32_t>, ProcessorUse> processors;  // by core and processor
  };
  struct Kernel {
    std::string name;
    std::shared_ptr<const devices::Executable> executable;  // null for a copy or the like
    LabelId label = 0;
    int64_t spans = 0;  // on the timeline's kernel tracks
    std::map<ChipId, ChipUse> chips;
    std::unordered_map<const Channel*, int64_t> bytes;
  };
  struct CriticalWait {
    int64_t count = 0;
    Time time = 0;
  };

  std::vector<Kernel> kernels;  // in order of their first start
  std::map<LabelId, CriticalWait> critical_waits;
  int64_t executions = 0;
  Time device_time = 0;
  Time host_time = 0;
  int64_t forced_waits = 0;  // those that no signal would have ended
};

}  // namespace drypod::timing
