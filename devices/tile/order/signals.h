#pragma once

#include <cstdint>
#include <deque>

#include "drypod/devices/tile/order/clock.h"

namespace drypod::tile {

// The signals that have reached one word, and what a wait on it learns from them. Not thread-safe.
class Signals {
 public:
  explicit Signals(Who home) : all_(home), settled_(home) {}

  // `clock` is what is known once the signal has been seen.
  void add_store(const Clock& clock);
  void add_increment(const Clock& clock, uint32_t amount);

  // For a wait that the word exceeds by `surplus`. It learns a step only if it could not have
  // passed without some increment that follows the step.
  void teach(Clock& waiter, uint32_t surplus);

 private:
  struct Increment {
    Clock clock;
    uint32_t amount;
  };

  Clock all_;
  Clock settled_;  // of all but `open_`
  std::deque<Increment> open_;
};

}  // namespace drypod::tile
