#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"

namespace drypod::scheduler {

// A handle to bytes of one device; copies share them. They are freed by `Cluster::deallocate`, or
// else when the last handle is gone. Submitted work holds a handle. Any thread may use one.
class Buffer {
 public:
  // Wraps the caller's memory as a buffer of the host device, which is usable at once. Borrowed
  // memory must live until the work that uses it has signalled.
  static Buffer of_host(Payload memory) {
    Buffer buffer(kHostDevice, std::ssize(memory.bytes()));
    buffer.state_->memory = std::move(memory);
    buffer.state_->is_live = true;
    return buffer;
  }

  ChipId device() const { return state_->device; }
  int64_t size() const { return state_->size; }
  // Equal for copies of one buffer.
  const void* identity() const { return state_.get(); }

 private:
  friend class Allocator;

  // Only the control loop changes it, once the buffer has been handed out.
  struct State {
    State(ChipId device, int64_t size) : device(device), size(size) {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
      if (on_abandoned) on_abandoned();
    }

    const ChipId device;
    const int64_t size;
    bool is_live = false;
    const void* allocator = nullptr;
    BufferId id = kNoBuffer;            // on a chip
    Payload memory;                     // on the host device
    std::shared_ptr<const void> lease;  // the worker frees `id` when the last copy is gone
    std::function<void()> on_abandoned;
  };

  Buffer(ChipId device, int64_t size) : state_(std::make_shared<State>(device, size)) {}

  std::shared_ptr<State> state_;
};

}  // namespace drypod::scheduler
