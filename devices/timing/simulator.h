#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "drypod/devices/timing/governor.h"
#include "drypod/devices/timing/hardware.h"
#include "drypod/devices/timing/network.h"
#include "drypod/devices/timing/stats.h"
#include "drypod/devices/timing/task.h"
#include "drypod/devices/timing/timeline.h"

namespace drypod::timing {

// A pod in virtual time. It runs executions one after another, as a host that blocks on each would.
// Only one thread may call it at a time.
class Simulator {
 public:
  static constexpr size_t kMostSpans = 100'000;

  explicit Simulator(Hardware hardware, size_t most_spans = kMostSpans);
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;

  // Each chip takes its tasks in the order given. Throws ClusterError if a trace is malformed.
  // With a module, its ops run between the tasks, which are its kernels.
  void run(std::span<const Task> execution, const std::shared_ptr<const ModulePlan>& module = {});
  void count_failure() { ++stats_.failed_executions; }
  // Closes the meters. Nothing runs afterwards.
  void finish();

  const Hardware& hardware() const { return hardware_; }
  Time now() const { return stats_.host_time + stats_.device_time; }
  const Timeline& timeline() const { return timeline_; }
  const Stats& stats() const { return stats_; }
  // Null for a chip that has run and carried nothing.
  const Governor* find_governor(ChipId chip) const { return governors_[chip].get(); }

  // The rest is for the replay of an execution.
  Timeline& timeline() { return timeline_; }
  Stats& stats() { return stats_; }
  Network& network() { return network_; }
  Governor& governor(ChipId chip);
  // An index into the stats. Kernels with the same name and code are one.
  int32_t kernel_of(const Task& task, const devices::MeshMember& member);
  LabelId label_at(std::string name, int32_t kernel, uint32_t site);
  LabelId label_of_op(int32_t module, int32_t op);
  // How many chips each one that is simulated stands for.
  int32_t chips_alike() const { return chips_alike_; }
  uint64_t new_flow() { return ++flows_; }

 private:
  using Executable = std::shared_ptr<const devices::Executable>;

  int32_t index_of(const std::shared_ptr<const ModulePlan>& module);
  double active_joules(const std::set<ChipId>& chips);
  void count_run(Stats::Module& module, Time time, double active_joules);

  Hardware hardware_;
  Network network_;
  Timeline timeline_;
  Stats stats_;
  std::vector<std::unique_ptr<Governor>> governors_;  // by chip
  std::map<std::pair<Executable, std::string>, int32_t> kernels_by_executable_;
  std::multimap<std::string, int32_t> kernels_by_name_;
  std::map<const ModulePlan*, int32_t> modules_;
  int32_t chips_alike_ = 1;
  uint64_t flows_ = 0;
};

}  // namespace drypod::timing
