#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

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
  // A run of the module begins. Its kernels, if it has data, come as activities.
  void launch(std::shared_ptr<const timing::ModulePlan> module);
  // Blocks until all is simulated. Nothing may be added afterwards.
  const timing::Simulator& finish();

 private:
  struct Execution {
    uint64_t first_sequence = UINT64_MAX;
    std::map<uint64_t, timing::Task> tasks;  // by sequence
    bool has_failed = false;
    std::shared_ptr<const timing::ModulePlan> module;
  };

  timing::Task task_for(Activity activity);
  std::shared_ptr<const std::string> share(std::string trace);
  void count_bytes(size_t bytes);
  std::vector<Execution> take_all_but(size_t latest);
  void simulate_all_but(size_t latest);

  timing::Simulator simulator_;
  std::unordered_map<int64_t, Execution> backlog_;
  std::deque<std::shared_ptr<const timing::ModulePlan>> launches_;
  // A kernel that is called again mostly leaves the same trace.
  std::unordered_map<std::string_view, std::shared_ptr<const std::string>> traces_;
  size_t new_bytes_ = 0;
  std::future<void> simulation_;  // owns `simulator_` while it is valid
};

}  // namespace drypod::scheduler
