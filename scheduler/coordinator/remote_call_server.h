#pragma once

#include <map>
#include <memory>
#include <utility>

#include "drypod/scheduler/coordinator/rendezvous.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"
#include "drypod/scheduler/runtime/strand.h"

namespace drypod::scheduler {

// Passes the calls of clients on other hosts to the rendezvous, in the order of their arrival, and
// replies to each. Their kernels are compiled on the pool. Only the control loop may call it.
class RemoteCallServer {
 public:
  // The references outlive it.
  RemoteCallServer(const KernelCompiler& compiler, const Hosting& hosting, Rendezvous& rendezvous,
                   Executor& executor, Outbox& outbox)
      : compiler_(compiler),
        hosting_(hosting),
        rendezvous_(rendezvous),
        outbox_(outbox),
        compiling_(executor) {}

  // A request that its client should have refused fails the job.
  void handle(HostId from, wire::Request request);
  void handle(const wire::Leave& leave);
  // Drops the requests that wait for a compilation.
  void cancel() { compiling_.cancel(); }

  int departures() const { return departures_; }
  // The first status of a departed client that is not zero.
  int status() const { return status_; }

 private:
  void call(HostId from, const wire::Request& request);

  const KernelCompiler& compiler_;
  const Hosting& hosting_;
  Rendezvous& rendezvous_;
  Outbox& outbox_;
  std::map<std::pair<HostId, ExecutableId>, std::shared_ptr<const Kernel>> kernels_;
  int departures_ = 0;
  int status_ = 0;
  Strand compiling_;
};

}  // namespace drypod::scheduler
