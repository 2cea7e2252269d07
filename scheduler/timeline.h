#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

namespace drypod::scheduler {

// A timeline semaphore: a value that only rises, and may be waited for before it is signalled.
// Not thread-safe.
class Timeline {
 public:
  uint64_t value() const { return value_; }

  // Calls `then` once the timeline has reached `timepoint`: inside this call, if it has already.
  void wait(uint64_t timepoint, std::function<void()> then) {
    if (timepoint <= value_) return then();
    waiters_.emplace(timepoint, std::move(then));
  }

  // Calls the waiters that this satisfies, earliest timepoint first. A lower value is ignored.
  void signal(uint64_t timepoint) {
    value_ = std::max(value_, timepoint);
    while (!waiters_.empty() && waiters_.begin()->first <= value_) {
      waiters_.extract(waiters_.begin()).mapped()();
    }
  }

 private:
  uint64_t value_ = 0;
  std::multimap<uint64_t, std::function<void()>> waiters_;
};

}  // namespace drypod::scheduler
