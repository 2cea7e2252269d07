#include "drypod/scheduler/coordinator/allocator.h"

#include <fmt/format.h>

#include <new>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"

namespace drypod::scheduler {

Allocator::Allocator(const Pod& pod, const Hosting& hosting, Outbox& outbox,
                     std::shared_ptr<Gate> gate)
    : pod_(pod), hosting_(hosting), outbox_(outbox), gate_(std::move(gate)) {}

Buffer Allocator::reserve(ChipId device, int64_t size) const {
  if (size < 0) throw InputError("a buffer's size is negative");
  if (const int64_t capacity = capacity_of(pod_, device); size > capacity) {
    throw InputError(fmt::format("a buffer of {} cannot fit {}, which has {}", describe_bytes(size),
                                 describe_device(device), describe_bytes(capacity)));
  }
  Buffer buffer(device, size);
  buffer.state_->allocator = this;
  return buffer;
}

void Allocator::commit(const Buffer& buffer, const Completion& completion) {
  if (!try_commit(buffer, completion))
    pools_[buffer.device()].waiting.push_back({buffer, completion});
}

void Allocator::free(const Buffer& buffer, const Completion& completion) {
  Buffer::State& state = *buffer.state_;
  if (!std::exchange(state.is_live, false)) {
    return completion(Failure::of_input("a buffer is freed that has no memory"));
  }
  state.on_abandoned = nullptr;
  state.memory = {};
  state.lease = nullptr;
  release(state.device, state.size);
  completion(std::nullopt);
}

bool Allocator::bind(Work& work) {
  work.bindings.reserve(work.buffers.size());
  work.leases.reserve(work.buffers.size());
  for (const Buffer& buffer : work.buffers) {
    const Buffer::State& state = *buffer.state_;
    if (!state.is_live) return false;
    const auto slot = static_cast<uint32_t>(work.bindings.size());
    work.bindings.push_back({slot, state.id, state.size, state.memory});
    work.leases.push_back(state.lease);
  }
  return true;
}

void Allocator::fail(const Failure& failure) {
  for (const auto& [device, pool] : std::exchange(pools_, {})) {
    for (const Waiting& waiting : pool.waiting) waiting.completion(failure);
  }
}

bool Allocator::try_commit(const Buffer& buffer, const Completion& completion) {
  Buffer::State& state = *buffer.state_;
  Pool& pool = pools_[state.device];
  if (state.size > capacity_of(pod_, state.device) - pool.used) return false;
  if (state.device == kHostDevice) {
    try {
      state.memory = Payload::zeroed(state.size);
    } catch (const std::bad_alloc&) {
      completion(Failure::of_input("the host has no room for " + describe_bytes(state.size)));
      return true;
    }
  } else {
    state.id = ++last_id_;
    const HostId host = hosting_.host_of(state.device);
    auto message = with_id<wire::Allocate>(state.id);
    message.set_size(state.size);
    outbox_.send(host, std::move(message));
    // The last holder may be on any thread, and may outlive the cluster, whose gate is then closed.
    state.lease = {nullptr, [this, gate = gate_, host, id = state.id](std::nullptr_t) {
                     gate->post([=, this] { outbox_.send(host, with_id<wire::Free>(id)); });
                   }};
  }
  pool.used += state.size;
  state.is_live = true;
  state.on_abandoned = [this, gate = gate_, device = state.device, size = state.size] {
    gate->post([=, this] { release(device, size); });
  };
  completion(std::nullopt);
  return true;
}

void Allocator::release(ChipId device, int64_t size) {
  Pool& pool = pools_[device];
  pool.used -= size;
  pool.waiting.remove_if(
      [&](const Waiting& waiting) { return try_commit(waiting.buffer, waiting.completion); });
}

}  // namespace drypod::scheduler
