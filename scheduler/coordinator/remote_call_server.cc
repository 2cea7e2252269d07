#include "drypod/scheduler/coordinator/remote_call_server.h"

#include "drypod/core/kernel/messages.h"

namespace drypod::scheduler {
namespace {

wire::Reply reply_to(uint64_t id, const std::optional<Failure>& failure) {
  auto reply = with_id<wire::Reply>(id);
  if (failure) {
    reply.set_failure(static_cast<uint32_t>(failure->kind));
    findings_to_proto(failure->errors, *reply.mutable_errors());
    reply.set_reason(failure->reason);
  }
  return reply;
}

}  // namespace

void RemoteCallServer::handle(HostId from, wire::Request request) {
  expect(hosting_.has(request.chip()) && hosting_.host_of(request.chip()) == from &&
             request.id() != kNoBuffer,
         "a client called a chip of another host");
  if (request.has_spec()) {
    const auto kernel = std::make_shared<std::shared_ptr<const Kernel>>();
    compiling_.run(
        [this, kernel, spec = from_proto(request.spec())] {
          *kernel = compiler_.compile(spec, std::nullopt);
        },
        [this, kernel, key = std::pair(from, request.kernel())] { kernels_[key] = *kernel; });
  }
  compiling_.after_queued([this, from, request = std::move(request)] { call(from, request); });
}

void RemoteCallServer::handle(const wire::Leave& leave) {
  compiling_.after_queued([this, status = leave.status()] {
    ++departures_;
    if (status_ == 0) status_ = status;
  });
}

void RemoteCallServer::call(HostId from, const wire::Request& request) {
  Call call{.execution = request.execution(),
            .key = request.key(),
            .position = request.position(),
            .mesh_size = request.mesh_size(),
            .defers_failure = request.defers_failure(),
            .part = {.chip = request.chip()},
            .completion = [this, from, id = request.id()](const std::optional<Failure>& failure) {
              outbox_.send(from, reply_to(id, failure));
            }};
  if (request.has_kernel()) {
    call.part.kernel = kernels_[{from, request.kernel()}];
    call.part.first_buffer = request.id();
    expect(call.part.kernel != nullptr, "a client called an unknown kernel");
  }
  compiler_.require_valid(call);
  rendezvous_.arrive(std::move(call));
}

}  // namespace drypod::scheduler
