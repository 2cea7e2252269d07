#pragma once

#include <mutex>

#include "drypod/transport/common/auto_reset_event.h"
#include "drypod/transport/common/deadline.h"

namespace drypod::transport {

// Lets one thread at a time into `poll` or `wait`. It stands in for std::timed_mutex, whose timed
// lock the ThreadSanitizer of g++ 12 cannot see.
class PollLock {
 public:
  // Converts to true if the lock was taken.
  using Guard = std::unique_lock<PollLock>;

  Guard take_now() { return guard_if(free_.take()); }
  Guard take_before(Deadline deadline) { return guard_if(free_.take_before(deadline)); }

  // For Guard.
  void unlock() { free_.raise(); }

 private:
  Guard guard_if(bool taken) { return taken ? Guard(*this, std::adopt_lock) : Guard(); }

  AutoResetEvent free_{true};
};

}  // namespace drypod::transport
