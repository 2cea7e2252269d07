#include "drypod/scheduler/coordinator/remote_call_server.h"

#include "drypod/core/base/error.h"

namespace drypod::scheduler {

void Reception::handle(HostId from, Request request) {
  if (!hosting_.has(request.chip) || hosting_.host_of(request.chip) != from ||
      (request.kernel && request.first_buffer == kNoBuffer)) {
    throw ClusterError("a client called a chip of another host");
  }
  Call call{.execution = request.execution,
            .key = request.key,
            .position = request.position,
            .mesh_size = request.mesh_size,
            .defers_failure = request.defers_failure,
            .part = {.chip = request.chip, .first_buffer = request.first_buffer},
            .completion = [this, from, id = request.id](const std::optional<Failure>& failure) {
              outbox_.send(from, Reply{id, failure});
            }};
  if (request.kernel) {
    std::shared_ptr<const Kernel>& kernel = kernels_[{from, *request.kernel}];
    if (request.spec) kernel = compiler_.compile(std::move(*request.spec), std::nullopt);
    if (!kernel) throw ClusterError("a client called an unknown kernel");
    call.part.kernel = kernel;
  }
  compiler_.require_valid(call);
  rendezvous_.arrive(std::move(call));
}

void Reception::handle(const Leave& leave) {
  ++departures_;
  if (status_ == 0) status_ = leave.status;
}

}  // namespace drypod::scheduler
