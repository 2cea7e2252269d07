#include "drypod/devices/tile/machine/slot_queue.h"

#include <algorithm>
#include <limits>

namespace drypod::tile {

bool SlotQueue::reserve(Issuer& issuer, uint32_t slots) {
  if (static_cast<uint16_t>(capacity_ - (pushed_ - popped_)) < slots) return false;
  reserved_ = std::max(reserved_, pushed_ + slots);
  if (issuer.tracks_order && pushed_ + slots > capacity_) {
    order_after(issuer, pops_, pushed_ + slots - capacity_, CounterKind::kFreed,
                int64_t{slots} - capacity_);
  }
  return true;
}

bool SlotQueue::wait(Issuer& issuer, uint32_t slots) {
  if (static_cast<uint16_t>(pushed_ - popped_) < slots) return false;
  awaited_ = std::max(awaited_, popped_ + slots);
  if (issuer.tracks_order && slots > 0) {
    order_after(issuer, pushes_, popped_ + slots, CounterKind::kFilled, slots);
  }
  return true;
}

void SlotQueue::push(Issuer& issuer, uint32_t slots) {
  pushed_ += slots;
  if (issuer.tracks_order) publish(issuer, true, slots);
}

void SlotQueue::pop(Issuer& issuer, uint32_t slots) {
  popped_ += slots;
  if (issuer.tracks_order) publish(issuer, false, slots);
}

void SlotQueue::observe(Issuer& issuer, bool pushes) const {
  const std::deque<Update>& updates = pushes ? pushes_ : pops_;
  if (!updates.empty()) issuer.clock.join(updates.back().clock);
}

void SlotQueue::order_after(Issuer& issuer, const std::deque<Update>& updates, int64_t total,
                            CounterKind counter, int64_t amount) const {
  const auto needed = std::ranges::lower_bound(updates, total, {}, &Update::total);
  if (needed != updates.end()) issuer.clock.join(needed->clock);
  issuer.probes.report(&devices::Probe::wait,
                       {counter_id(counter, index_), amount, std::nullopt, issuer.site, name_});
}

void SlotQueue::publish(Issuer& issuer, bool pushes, uint32_t slots) {
  (pushes ? pushes_ : pops_).push_back({pushes ? pushed_ : popped_, issuer.clock});
  issuer.tick();
  while (!pushes_.empty() && pushes_.front().total <= popped_) pushes_.pop_front();
  while (!pops_.empty() && pops_.front().total <= pushed_ - capacity_) pops_.pop_front();

  if (issuer.probes.empty()) return;
  const int32_t filled = counter_id(CounterKind::kFilled, index_);
  const int32_t freed = counter_id(CounterKind::kFreed, index_);
  // It takes from one counter without waiting, and adds to the other.
  issuer.probes.report(
      &devices::Probe::wait,
      {pushes ? freed : filled, std::numeric_limits<int64_t>::min(), slots, 0, name_});
  issuer.probes.report(&devices::Probe::signal, issuer.counter(pushes ? filled : freed), slots,
                       issuer.site);
}

}  // namespace drypod::tile
