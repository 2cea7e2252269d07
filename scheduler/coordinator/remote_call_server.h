#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "drypod/scheduler/coordinator/rendezvous.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"

namespace drypod::scheduler {

// Takes the calls of clients on other hosts. Lives on the control loop.
class Reception {
 public:
  // The references outlive it.
  Reception(const Compiler& compiler, const Hosting& hosting, Rendezvous& rendezvous,
            Outbox& outbox)
      : compiler_(compiler), hosting_(hosting), rendezvous_(rendezvous), outbox_(outbox) {}

  // Throws ClusterError or InputError at a request that its client should have refused.
  void handle(HostId from, Request request);
  void handle(const Leave& leave);

  int departures() const { return departures_; }
  // The first that is not zero.
  int status() const { return status_; }

 private:
  const Compiler& compiler_;
  const Hosting& hosting_;
  Rendezvous& rendezvous_;
  Outbox& outbox_;
  std::map<std::pair<HostId, ExecutableId>, std::shared_ptr<const Kernel>> kernels_;
  int departures_ = 0;
  int status_ = 0;
};

}  // namespace drypod::scheduler
