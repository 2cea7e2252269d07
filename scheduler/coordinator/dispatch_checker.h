#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "drypod/devices/checks/checker.h"
#include "drypod/scheduler/coordinator/submission.h"
#include "drypod/scheduler/runtime/hosting.h"

namespace drypod::scheduler {

// Finds when a dispatch over several hosts is stuck, and turns what its hosts report into findings.
// Lives on the control loop. A method throws ClusterError at a message that breaks the protocol.
class Judge {
 public:
  // The references outlive it.
  Judge(const Hosting& hosting, Outbox& outbox) : hosting_(hosting), outbox_(outbox) {}

  // These take the flight that the dispatch is of.
  void on_idle(const Flight& flight, HostId from, Idle idle);
  // Returns the findings, once every host has reported.
  std::vector<Finding> on_finished(const Flight& flight, HostId from, Finished finished);

  // Returns what waited for the end of an execution.
  std::vector<Finding> end_executions();

 private:
  struct Case {
    const Command* command = nullptr;
    std::map<HostId, std::optional<Idle>> hosts;  // with the latest report of each
    std::map<HostId, Finished> endings;
  };

  Case& case_of(const Flight& flight, DispatchId id, HostId from);
  std::vector<Finding> judge(const Activity& dispatch, devices::Outcome outcome);

  const Hosting& hosting_;
  Outbox& outbox_;
  std::unordered_map<DispatchId, Case> cases_;
  // By a mesh's lowest chip, since meshes that share none run their executions side by side.
  std::map<ChipId, checks::Checker> checkers_;
};

}  // namespace drypod::scheduler
