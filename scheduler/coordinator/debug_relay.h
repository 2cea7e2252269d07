#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// Connects the debugger's front end to the hosts, and decides which findings stop the pod: each one
// once, unless the options silence it. Only the control loop may call it.
class DebugRelay {
 public:
  using Show = std::function<void(const debug::Report&)>;

  // The references outlive it.
  DebugRelay(Outbox& outbox, const Journal& journal, Show show)
      : outbox_(outbox), journal_(journal), show_(std::move(show)) {}

  void ask(const debug::Request& request);
  void handle(debug::Reply reply);
  void handle(debug::Stop stop);
  // Sends the verdict on a dispatch to its hosts. Call it before the findings are recorded.
  void judge(DispatchId id, const std::set<HostId>& hosts, std::vector<Finding> findings);

 private:
  // Keeps those that the user has not seen, with the errors first, and counts them as seen.
  void keep_new(std::vector<Finding>& findings);

  Outbox& outbox_;
  const Journal& journal_;
  Show show_;
  bool catches_findings_ = false;
  std::vector<Finding> seen_;
  std::map<DispatchId, debug::Stop> stops_;  // what to tell the user once a dispatch is there
};

}  // namespace drypod::scheduler
