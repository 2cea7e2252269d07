#include "drypod/devices/tile/order/signal_history.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace drypod::tile {
namespace {

// Older increments count as needed by every wait. That can hide a race, but never invents one.
constexpr size_t kMostOpen = 128;

}  // namespace

void SignalHistory::add_store(const VectorClock& clock) {
  all_.join(clock);
  settled_ = all_;
  open_.clear();
}

void SignalHistory::add_increment(const VectorClock& clock, uint32_t amount) {
  all_.join(clock);
  open_.push_back({clock, amount});
  if (open_.size() <= kMostOpen) return;
  settled_.join(open_.front().clock);
  open_.pop_front();
}

void SignalHistory::acquire(VectorClock& waiter, uint32_t surplus) {
  if (surplus == 0) add_store(all_);
  waiter.join(settled_);

  std::vector<std::pair<Epoch, uint32_t>> steps;
  for (const Increment& increment : open_) {
    for (const Epoch& epoch : increment.clock.epochs()) {
      if (!waiter.covers(epoch)) steps.emplace_back(epoch, increment.amount);
    }
  }
  // By thread, and then from the latest.
  std::ranges::sort(
      steps, {}, [](const auto& step) { return std::pair(step.first.thread, ~step.first.time); });
  std::vector<Epoch> needed;
  uint64_t withheld = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& [epoch, amount] = steps[i];
    if (i > 0 && steps[i - 1].first.thread != epoch.thread) withheld = 0;
    if (withheld <= surplus && withheld + amount > surplus) needed.push_back(epoch);
    withheld += amount;
  }
  waiter.join(needed);
}

}  // namespace drypod::tile
