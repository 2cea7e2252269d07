#include "drypod/devices/tile/machine/held_waits.h"

namespace drypod::tile {
namespace {

// A seed makes slices very short.
constexpr int64_t kMostSlices = 1 << 14;

}  // namespace

void HeldWaits::add_core() {
  states_.emplace_back(State::kRunnable);
  ++awake_;
}

void HeldWaits::wake(int core) {
  State state = states_[core];
  while (state < State::kRunnable &&
         !states_[core].compare_exchange_weak(state, State::kRunnable)) {
  }
  if (state == State::kBlocked) ++awake_;
  environment_.wake(core);
}

void HeldWaits::begin_slice(int core) {
  if (states_[core].exchange(State::kRunning) == State::kBlocked) ++awake_;
}

void HeldWaits::end_slice(int core, devices::Run::Status status) {
  using Status = devices::Run::Status;
  State running = State::kRunning;
  if (status == Status::kFinished) states_[core] = State::kFinished;
  const bool sleeps = status == Status::kFinished ||
                      (status == Status::kBlocked &&
                       states_[core].compare_exchange_strong(running, State::kBlocked));
  if ((sleeps && --awake_ <= 0) || ++slices_ > kMostSlices) end_round();
}

int64_t HeldWaits::hold(int core) {
  const std::scoped_lock lock(mutex_);
  holders_.insert(core);
  return round_;
}

void HeldWaits::end_round() {
  std::set<int> holders;
  {
    const std::scoped_lock lock(mutex_);
    holders.swap(holders_);
    ++round_;
    slices_ = 0;
  }
  for (const int core : holders) wake(core);
}

}  // namespace drypod::tile
