#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/buffer.h"
#include "drypod/scheduler/coordinator/gate.h"
#include "drypod/scheduler/coordinator/submission.h"
#include "drypod/scheduler/runtime/hosting.h"

namespace drypod::scheduler {

// Accounts for each device's memory, and has the workers commit and free it. Only the control loop
// may call it, except for the const methods.
class Allocator {
 public:
  // The references outlive it.
  Allocator(const Pod& pod, const Hosting& hosting, Outbox& outbox, std::shared_ptr<Gate> gate);

  // A buffer that has no memory yet. Throws InputError if it never could have.
  Buffer reserve(ChipId device, int64_t size) const;
  bool owns(const Buffer& buffer) const { return buffer.state_->allocator == this; }
  // Whether the buffer is this allocator's, or wraps the caller's own memory.
  bool may_use(const Buffer& buffer) const {
    return owns(buffer) || buffer.state_->allocator == nullptr;
  }

  // Completes once there is room, which may be after others are freed.
  void commit(const Buffer& buffer, const Completion& completion);
  // Makes its bytes available at once. The worker keeps the memory until the last lease is gone.
  void free(const Buffer& buffer, const Completion& completion);
  // Fills in the bindings and leases for `work.buffers`. Returns false if one has no memory now.
  static bool bind(Work& work);

  // Fails what waits for room.
  void fail(const Failure& failure);

 private:
  struct Waiting {
    Buffer buffer;
    Completion completion;
  };
  struct Pool {
    int64_t used = 0;
    std::list<Waiting> waiting;
  };

  bool try_commit(const Buffer& buffer, const Completion& completion);
  void release(ChipId device, int64_t size);

  const Pod& pod_;
  const Hosting& hosting_;
  Outbox& outbox_;
  std::shared_ptr<Gate> gate_;
  std::unordered_map<ChipId, Pool> pools_;
  BufferId last_id_ = kNoBuffer;
};

}  // namespace drypod::scheduler
