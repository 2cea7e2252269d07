#include "drypod/launcher/frontends/xla/run_numbers.h"

#include <algorithm>

namespace drypod::launcher {
namespace {

// Far more than XLA keeps in flight.
constexpr size_t kRemembered = 256;

}  // namespace

int64_t RunNumbers::number_of(int32_t device_set, int64_t run_id) {
  const std::scoped_lock lock(mutex_);
  Runs& runs = runs_[device_set];
  auto age = static_cast<size_t>(std::ranges::find(runs.recent, run_id) - runs.recent.begin());
  if (age == runs.recent.size()) {
    if (age == kRemembered) runs.recent.pop_back();
    runs.recent.push_front(run_id);
    ++runs.count;
    age = 0;
  }
  return int64_t{device_set} << 32 | static_cast<uint32_t>(runs.count - age);
}

}  // namespace drypod::launcher
