#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "drypod/core/base/ids.h"

namespace drypod::megacore {

// One core's semaphores. Any thread may signal or read them; only the core's thread may take or
// wait.
class Semaphores {
 public:
  struct Signaller {
    CoreId core;
    uint32_t site;
  };
  struct State {
    int64_t count = 0;
    std::vector<Signaller> signallers;  // one for each site, since the count was last zero
    std::optional<uint32_t> last_wait;
  };

  explicit Semaphores(int32_t size) : states_(size) {}

  // Returns whether the core must be woken.
  [[nodiscard]] bool signal(int32_t semaphore, int64_t amount, Signaller from);
  // Never blocks. If the count is too low it returns false, and the `signal` that makes up the
  // amount will return true.
  [[nodiscard]] bool try_take(int32_t semaphore, int64_t amount, uint32_t site);
  // Takes the amount whatever the count, and returns the count as it was.
  int64_t overdraw(int32_t semaphore, int64_t amount);
  int64_t read(int32_t semaphore);

  // How many signals there have been.
  uint64_t version();
  // Returns whether there has been no signal since `version`. If so, the next one wakes the core.
  [[nodiscard]] bool wait_for_change(uint64_t version);

  // Only while no core runs.
  State& state(int32_t semaphore) { return states_[semaphore]; }

 private:
  static constexpr int32_t kNone = -1;
  static constexpr int32_t kAny = -2;

  std::mutex mutex_;
  std::vector<State> states_;
  uint64_t version_ = 0;
  int32_t awaited_ = kNone;
  int64_t wanted_ = 0;
};

}  // namespace drypod::megacore
