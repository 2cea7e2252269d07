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
    pools_[buffer.device()].parked.push_back({buffer, completion});
}

void Allocator::free(const Buffer& buffer, const Completion& completion) {
  Buffer::State& state = *buffer.state_;
  if (!std::exchange(state.is_live, false)) {
    return completion(Failure::of_input("a buffer is freed that has no memory"));
  }
  state.on_abandoned = nullptr;
  state.memory = {};
  release(state.device, state.id, state.size);
  completion(std::nullopt);
}

std::optional<Binding> Allocator::binding_of(const Buffer& buffer) {
  const Buffer::State& state = *buffer.state_;
  if (!state.is_live) return std::nullopt;
  return Binding{.buffer = state.id, .size = state.size, .data = state.memory};
}

void Allocator::fail(const Failure& failure) {
  for (const auto& [device, pool] : std::exchange(pools_, {})) {
    for (const Parked& parked : pool.parked) parked.completion(failure);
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
    outbox_.send(hosting_.host_of(state.device), Allocate{state.id, state.size});
  }
  pool.used += state.size;
  state.is_live = true;
  state.on_abandoned = [this, gate = gate_, device = state.device, id = state.id,
                        size = state.size] {
    gate->post([=, this] { release(device, id, size); });
  };
  completion(std::nullopt);
  return true;
}

void Allocator::release(ChipId device, BufferId id, int64_t size) {
  if (id != kNoBuffer) outbox_.send(hosting_.host_of(device), Free{id});
  Pool& pool = pools_[device];
  pool.used -= size;
  pool.parked.remove_if(
      [&](const Parked& parked) { return try_commit(parked.buffer, parked.completion); });
}

}  // namespace drypod::scheduler
