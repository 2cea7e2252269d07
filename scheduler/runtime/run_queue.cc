#include "drypod/scheduler/runtime/run_queue.h"

#include <utility>

namespace drypod::scheduler {
namespace {

constexpr uint32_t kMostDoublings = 10;

}  // namespace

RunQueue::RunQueue(const devices::Run& run, std::optional<uint64_t> seed)
    : states_(run.cores(), State::kReady) {
  for (int core = 0; core < run.cores(); ++core) ready_.push_back(core);
  if (!seed) return;
  random_.emplace(*seed);
  const uint64_t spread = 1 + (*random_)() % (kMostDoublings + 1);
  for (int core = 0; core < run.cores(); ++core) {
    const bool follows_twin =
        core > 0 && run.chip_of(core) == run.chip_of(core - 1) && (*random_)() % 2 == 0;
    speeds_.push_back(follows_twin ? speeds_.back() : 1U << ((*random_)() % spread));
  }
}

int RunQueue::take() {
  if (random_) {
    // A short random walk, which settles on each core in proportion to its speed.
    constexpr int kSteps = 16;
    for (int i = 0; i < kSteps; ++i) {
      int& other = ready_[(*random_)() % ready_.size()];
      const uint32_t own = speeds_[ready_.front()];
      if ((*random_)() % (own + speeds_[other]) >= own) std::swap(ready_.front(), other);
    }
  }
  const int core = ready_.front();
  ready_.pop_front();
  states_[core] = State::kRunning;
  ++running_;
  return core;
}

void RunQueue::give_back(int core, devices::Run::Status status) {
  --running_;
  if (status == devices::Run::Status::kFinished) {
    states_[core] = State::kFinished;
    ++finished_;
    return;
  }
  const bool was_woken = std::exchange(states_[core], State::kBlocked) == State::kWokenWhileRunning;
  if (was_woken || status == devices::Run::Status::kRunnable) wake(core);
}

bool RunQueue::wake(int core) {
  if (states_[core] == State::kRunning) states_[core] = State::kWokenWhileRunning;
  if (states_[core] != State::kBlocked || is_cancelled_) return false;
  states_[core] = State::kReady;
  ready_.push_back(core);
  return true;
}

void RunQueue::cancel() {
  is_cancelled_ = true;
  ready_.clear();
}

}  // namespace drypod::scheduler
