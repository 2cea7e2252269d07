#include "drypod/devices/megacore/chip/semaphores.h"

#include <algorithm>

namespace drypod::megacore {

bool Semaphores::signal(int32_t semaphore, int64_t amount, Signaller from) {
  const std::scoped_lock lock(mutex_);
  State& state = states_[semaphore];
  if (state.count == 0) state.signallers.clear();
  if (std::ranges::find(state.signallers, from.site, &Signaller::site) == state.signallers.end()) {
    state.signallers.push_back(from);
  }
  state.count += amount;
  ++version_;
  const bool wakes = awaited_ == kAny || (awaited_ == semaphore && state.count >= wanted_);
  if (wakes) awaited_ = kNone;
  return wakes;
}

bool Semaphores::try_take(int32_t semaphore, int64_t amount, uint32_t site) {
  const std::scoped_lock lock(mutex_);
  State& state = states_[semaphore];
  if (state.count < amount) {
    awaited_ = semaphore;
    wanted_ = amount;
    return false;
  }
  state.count -= amount;
  state.last_wait = site;
  return true;
}

int64_t Semaphores::overdraw(int32_t semaphore, int64_t amount) {
  const std::scoped_lock lock(mutex_);
  awaited_ = kNone;
  states_[semaphore].count -= amount;
  return states_[semaphore].count + amount;
}

int64_t Semaphores::read(int32_t semaphore) {
  const std::scoped_lock lock(mutex_);
  return states_[semaphore].count;
}

uint64_t Semaphores::version() {
  const std::scoped_lock lock(mutex_);
  return version_;
}

bool Semaphores::wait_for_change(uint64_t version) {
  const std::scoped_lock lock(mutex_);
  if (version != version_) return false;
  awaited_ = kAny;
  return true;
}

}  // namespace drypod::megacore
