#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/buffer.h"
#include "drypod/scheduler/coordinator/gate.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// Accounts for each device's memory, and has the workers commit and free it. Lives on the control
// loop, but for the const methods.
class Allocator {
 public:
  // The references outlive it.
  Allocator(const Pod& pod, const Hosting& hosting, Outbox& outbox, std::shared_ptr<Gate> gate);

  // A buffer that has no memory yet. Throws InputError if it never could have.
  Buffer reserve(ChipId device, int64_t size) const;
  bool owns(const Buffer& buffer) const { return buffer.state_->allocator == this; }
  // Also if it is the caller's own memory.
  bool may_use(const Buffer& buffer) const {
    return owns(buffer) || buffer.state_->allocator == nullptr;
  }

  // Completes once there is room, which may be after others are freed.
  void commit(const Buffer& buffer, const Completion& completion);
  void free(const Buffer& buffer, const Completion& completion);
  // Nothing, unless the buffer has memory now.
  static std::optional<Binding> binding_of(const Buffer& buffer);

  // Fails what waits for room.
  void fail(const Failure& failure);

 private:
  struct Parked {
    Buffer buffer;
    Completion completion;
  };
  struct Pool {
    int64_t used = 0;
    std::list<Parked> parked;
  };

  bool try_commit(const Buffer& buffer, const Completion& completion);
  void release(ChipId device, BufferId id, int64_t size);

  const Pod& pod_;
  const Hosting& hosting_;
  Outbox& outbox_;
  std::shared_ptr<Gate> gate_;
  std::unordered_map<ChipId, Pool> pools_;
  BufferId last_id_ = kNoBuffer;
};

}  // namespace drypod::scheduler
