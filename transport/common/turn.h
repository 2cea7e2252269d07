#pragma once

#include <mutex>

#include "drypod/transport/common/deadline.h"
#include "drypod/transport/common/signal.h"

namespace drypod::transport {

// The right to be inside `poll` or `wait`, which one thread has at a time. It stands in for
// std::timed_mutex, whose timed lock the ThreadSanitizer of g++ 12 cannot see.
class Turn {
 public:
  // Converts to true if the turn was had.
  using Hold = std::unique_lock<Turn>;

  Hold take_now() { return hold_if(free_.take()); }
  Hold take_before(Deadline deadline) { return hold_if(free_.take_before(deadline)); }

  // For Hold.
  void unlock() { free_.raise(); }

 private:
  Hold hold_if(bool taken) { return taken ? Hold(*this, std::adopt_lock) : Hold(); }

  Signal free_{true};
};

}  // namespace drypod::transport
