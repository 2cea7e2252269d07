#pragma once

#include <map>
#include <vector>

#include "drypod/devices/checks/checker.h"
#include "drypod/scheduler/observer.h"

namespace drypod::scheduler {

// Turns what the hosts of each dispatch report into findings, by replaying their logs. It is not
// thread-safe: the coordinator calls it on one strand.
class DispatchChecker {
 public:
  // With `validates_logs`, they may come from other hosts, and are not trusted.
  explicit DispatchChecker(bool validates_logs) : validates_logs_(validates_logs) {}

  // Whether it ran on one chip and did not communicate. Its worker has checked such a dispatch, so
  // `check` is quick.
  static bool is_independent(const Activity& dispatch);
  // Dispatches that share a chip must come in the order in which they ran. Throws ClusterError if a
  // log does not fit its kernel.
  std::vector<Finding> check(const Activity& dispatch, int first_position,
                             devices::Outcome outcome);

  // As `checks::Checker::settle_loans`.
  std::vector<Finding> settle_loans(int64_t execution);
  // Returns the findings that only the end of an execution decides.
  std::vector<Finding> end_executions();

 private:
  std::vector<Finding> find(const Activity& dispatch, devices::Outcome outcome);

  bool validates_logs_;
  // By a mesh's lowest chip, since meshes that share none run their executions side by side.
  std::map<ChipId, checks::Checker> checkers_;
};

}  // namespace drypod::scheduler
