#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "drypod/devices/timing/simulator.h"
#include "drypod/scheduler/observer.h"

namespace drypod::scheduler {

// Gathers the activities of one profile, and puts them in order for the simulator. That runs in
// `finish`, unless the backlog grows large: then the older executions are simulated on a thread of
// their own, so that the control loop goes on. Only one thread may call it at a time.
class ProfileCollector {
 public:
  explicit ProfileCollector(const timing::Hardware& hardware) : simulator_(hardware) {}

  // Blocks only if the backlog is full again while the last one is still being simulated.
  void add(Activity activity);
  // Blocks until all is simulated. Nothing may be added afterwards.
  const timing::Simulator& finish();

 private:
  using Execution = std::map<uint64_t, timing::Task>;  // by sequence

  timing::Task task_for(Activity activity);
  std::shared_ptr<const std::string> share(std::string trace);
  void simulate_all_but(size_t latest);

  timing::Simulator simulator_;
  std::unordered_map<int64_t, Execution> backlog_;
  // A kernel that is called again mostly leaves the same trace.
  std::unordered_map<std::string_view, std::shared_ptr<const std::string>> traces_;
  size_t new_bytes_ = 0;
  std::future<void> simulation_;  // owns `simulator_` while it is valid
};

}  // namespace drypod::scheduler
