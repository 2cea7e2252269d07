#include "drypod/devices/tile/order/signals.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace drypod::tile {
namespace {

// Older increments count as needed by every wait. That can hide a race, but never invents one.
constexpr size_t kMostOpen = 128;

}  // namespace

void Signals::add_store(const Clock& clock) {
  all_.learn(clock);
  settled_ = all_;
  open_.clear();
}

void Signals::add_increment(const Clock& clock, uint32_t amount) {
  all_.learn(clock);
  open_.push_back({clock, amount});
  if (open_.size() <= kMostOpen) return;
  settled_.learn(open_.front().clock);
  open_.pop_front();
}

void Signals::teach(Clock& waiter, uint32_t surplus) {
  if (surplus == 0) add_store(all_);
  waiter.learn(settled_);

  std::vector<std::pair<Epoch, uint32_t>> steps;
  for (const Increment& increment : open_) {
    for (const Epoch& epoch : increment.clock.epochs()) {
      if (!waiter.knows(epoch)) steps.emplace_back(epoch, increment.amount);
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
  waiter.learn(needed);
}

}  // namespace drypod::tile
