#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "drypod/scheduler/failure.h"

namespace drypod::scheduler {

// A timeline semaphore: a value that only rises, or else a permanent failure. A value may be waited
// for before anything is submitted that signals it. Copies share one state. Any thread may call it.
class Semaphore {
 public:
  explicit Semaphore(uint64_t initial = 0);

  uint64_t value() const;
  std::optional<Failure> failure() const;

  // A value that is not above the present one is ignored, and so is any after a failure.
  void signal(uint64_t value) const;
  // Fails every wait, present or future, for a value that it has not reached. A second is ignored.
  void fail(Failure failure) const;

  // Calls `then` once the value is reached or never can be: inside this call, or else inside the
  // `signal` or `fail` that decides it, with no lock held. Lower values come first.
  void when_reached(uint64_t value, Completion then) const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

struct Timepoint {
  Semaphore semaphore;
  uint64_t value = 0;
};

// A fence is reached when all of its timepoints are.
using Fence = std::vector<Timepoint>;

// Signals each timepoint, or fails each semaphore.
void settle(const Fence& fence, const std::optional<Failure>& failure);

// As `Semaphore::when_reached`, for all of them. The first failure decides it.
void when_reached(const Fence& fence, Completion then);

struct WaitResult {
  bool has_timed_out = false;
  std::optional<Failure> failure;

  bool is_reached() const { return !has_timed_out && !failure; }
};

inline constexpr std::chrono::nanoseconds kForever = std::chrono::nanoseconds::max();

// These block, so they are not for a completion or a host call. An empty fence is reached.
WaitResult wait_all(const Fence& fence, std::chrono::nanoseconds limit = kForever);
WaitResult wait_any(const Fence& fence, std::chrono::nanoseconds limit = kForever);

}  // namespace drypod::scheduler
