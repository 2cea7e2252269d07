#pragma once

#include <cstdint>
#include <deque>

#include "drypod/devices/tile/order/vector_clock.h"

namespace drypod::tile {

// The signals that have reached one word, and the order that a wait on it gains. Not thread-safe.
//
// A store settles everything before it. Increments commute, so a wait for less than the word holds
// need not have seen them all. It is ordered after a step only if the increments that follow that
// step add up to more than the surplus: with the step withheld, the wait could not have passed.
class SignalHistory {
 public:
  explicit SignalHistory(ProcessorIndex home) : all_(home), settled_(home) {}

  // `clock` is what is known once the signal has been seen.
  void add_store(const VectorClock& clock);
  void add_increment(const VectorClock& clock, uint32_t amount);

  // Updates the clock of a wait that has passed, and that the word exceeds by `surplus`.
  void acquire(VectorClock& waiter, uint32_t surplus);
  bool has_open_increments() const { return !open_.empty(); }

 private:
  struct Increment {
    VectorClock clock;
    uint32_t amount;
  };

  VectorClock all_;
  VectorClock settled_;  // of all but `open_`
  std::deque<Increment> open_;
};

}  // namespace drypod::tile
