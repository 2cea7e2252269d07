#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "drypod/transport/common/deadline.h"

namespace drypod::transport {

// A flag that `raise` sets and a successful `take` clears. Thread-safe. While nobody sleeps on it,
// neither needs a lock or a system call. Unlike std::binary_semaphore, it may be raised twice, and
// it never spins.
class AutoResetEvent {
 public:
  explicit AutoResetEvent(bool raised = false) : raised_(raised) {}

  void raise() {
    // `take_before` writes and reads these two in the other order, so one side sees the other.
    raised_ = true;
    if (sleepers_ == 0) return;
    // Taking the mutex once ensures that the sleeper is not between its test and its sleep.
    mutex_.lock();
    mutex_.unlock();
    changed_.notify_one();
  }

  // Returns whether it was set.
  bool take() { return raised_ && raised_.exchange(false); }

  // Sleeps until it is set. Returns false if the deadline came first.
  bool take_before(Deadline deadline) {
    if (take()) return true;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    const bool taken = changed_.wait_until(lock, deadline, [this] { return take(); });
    --sleepers_;
    return taken;
  }

 private:
  std::atomic<bool> raised_;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace drypod::transport
