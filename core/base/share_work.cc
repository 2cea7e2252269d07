#include "drypod/core/base/share_work.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

namespace drypod {

void share_work(int64_t count, int64_t helpers,
                const std::function<void(std::function<void()>)>& schedule,
                const std::function<void(int64_t)>& work) {
  struct Counts {
    std::atomic<int64_t> taken = 0;
    std::atomic<int64_t> done = 0;
  };
  const auto counts = std::make_shared<Counts>();
  // A task that starts after the call has returned finds no part, and so never touches `work`.
  const auto take_parts = [counts, count, work = &work] {
    for (int64_t part = counts->taken++; part < count; part = counts->taken++) {
      (*work)(part);
      ++counts->done;
    }
  };
  for (int64_t i = 0; i < std::min(helpers, count - 1); ++i) schedule(take_parts);
  take_parts();
  // The parts that are left are already running, and sleeping would take longer than most do.
  while (counts->done < count) std::this_thread::yield();
}

}  // namespace drypod
