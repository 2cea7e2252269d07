#pragma once

#include <map>
#include <memory>

#include "drypod/scheduler/debugger/debugged_run.h"

namespace drypod::scheduler {

// The debugger's part on one host: it answers the front end's requests about this host's runs. Only
// the control loop may call it.
//
// Most findings of a TPU are known only once their dispatch has ended, when the state that shows
// them is gone. So the dispatch runs again from the same operands, with the culprits held just
// before their accesses, and the pod is paused when nothing else can run.
class DebugAgent {
 public:
  // `outbox` outlives it, and it outlives its runs.
  explicit DebugAgent(Outbox& outbox) : outbox_(outbox), control_(outbox) {}

  bool is_paused() const { return control_.is_paused(); }
  std::unique_ptr<devices::Run> start(DispatchId id, devices::Device& device,
                                      devices::Launch launch, devices::Environment& environment);
  // Sends the reply. Throws ClusterError if the request is malformed.
  void handle(const debug::Request& request);

  // Call before the dispatch starts again, or to keep it as it has ended.
  void expect_finding(const debug::Verdict& verdict) { unseen_[verdict.dispatch()] = verdict; }
  // Call when a dispatch can go no further. If it has a finding that the user has yet to see, this
  // stops the pod and returns true.
  bool stops_at_finding(DispatchId id);

 private:
  void resume(const debug::Request& request);
  void step(const debug::Step& step, debug::Reply& reply);
  // Nulls if the core runs nothing on this host.
  std::pair<DebuggedRun*, Tracee*> find(const proto::Core& core) const;

  Outbox& outbox_;
  Control control_;
  std::map<DispatchId, DebuggedRun*> runs_;
  std::map<DispatchId, debug::Verdict> unseen_;
};

}  // namespace drypod::scheduler
