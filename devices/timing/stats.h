#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "drypod/devices/interface/executable.h"
#include "drypod/devices/timing/network.h"
#include "drypod/devices/timing/timeline.h"
#include "drypod/devices/timing/trace.h"

namespace drypod::timing {

class ModulePlan;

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
    int64_t spans = 0;  // on the timeline's kernel tracks, before any were merged
    std::map<ChipId, ChipUse> chips;
    int32_t represented_chips = 0;  // if one was simulated for them all
    std::unordered_map<const Channel*, int64_t> bytes;
  };
  struct CriticalWait {
    int64_t count = 0;
    Time time = 0;
  };
  // Sums over a module's runs, on its first chip.
  struct Module {
    struct Op {
      double calls = 0;
      Time time = 0;
      std::optional<LabelId> label;
    };

    std::shared_ptr<const ModulePlan> plan;
    std::vector<Op> ops;  // as in the plan
    int64_t runs = 0;
    Time time = 0;
    Time communication = 0;
    double flops = 0;
    double joules = 0;  // of all its chips
  };
  // What the kernels' own figures leave out: XLA's ops, and the chips that were not simulated.
  struct FurtherUse {
    double matrix_seconds = 0;  // at the peak rates, summed over the chips
    double memory_seconds = 0;
    double link_seconds = 0;  // of one chip
    double joules = 0;        // beyond the idle power
  };

  std::vector<Kernel> kernels;  // in order of their first start
  std::map<LabelId, CriticalWait> critical_waits;
  std::vector<Module> modules;
  FurtherUse further;
  std::set<ChipId> module_chips;  // whether simulated or not
  int64_t executions = 0;
  int64_t failed_executions = 0;
  Time longest_execution = 0;
  Time device_time = 0;
  Time host_time = 0;
  int64_t forced_waits = 0;  // those that no signal would have ended
};

}  // namespace drypod::timing
