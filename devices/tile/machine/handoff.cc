#include "drypod/devices/tile/machine/handoff.h"

#include <algorithm>
#include <limits>

namespace drypod::tile {

bool Handoff::reserve(Actor& actor, uint32_t slots) {
  if (static_cast<uint16_t>(capacity_ - (pushed_ - popped_)) < slots) return false;
  reserved_ = std::max(reserved_, pushed_ + slots);
  if (actor.is_watched && pushed_ + slots > capacity_) {
    follow(actor, pops_, pushed_ + slots - capacity_, CounterKind::kFreed,
           int64_t{slots} - capacity_);
  }
  return true;
}

bool Handoff::wait(Actor& actor, uint32_t slots) {
  if (static_cast<uint16_t>(pushed_ - popped_) < slots) return false;
  awaited_ = std::max(awaited_, popped_ + slots);
  if (actor.is_watched && slots > 0) {
    follow(actor, pushes_, popped_ + slots, CounterKind::kFilled, slots);
  }
  return true;
}

void Handoff::push(Actor& actor, uint32_t slots) {
  pushed_ += slots;
  if (actor.is_watched) publish(actor, true, slots);
}

void Handoff::pop(Actor& actor, uint32_t slots) {
  popped_ += slots;
  if (actor.is_watched) publish(actor, false, slots);
}

void Handoff::follow(Actor& actor, const std::deque<Step>& steps, int64_t total,
                     CounterKind counter, int64_t amount) const {
  const auto needed = std::ranges::lower_bound(steps, total, {}, &Step::total);
  if (needed != steps.end()) actor.clock.learn(needed->clock);
  if (!actor.tracer) return;
  actor.tracer->wait({.amount = amount,
                      .counter = counter_id(counter, index_),
                      .site = actor.site,
                      .name = actor.tracer->name(name_)});
}

void Handoff::publish(Actor& actor, bool pushes, uint32_t slots) {
  (pushes ? pushes_ : pops_).push_back({pushes ? pushed_ : popped_, actor.clock});
  actor.tick();
  while (!pushes_.empty() && pushes_.front().total <= popped_) pushes_.pop_front();
  while (!pops_.empty() && pops_.front().total <= pushed_ - capacity_) pops_.pop_front();

  if (!actor.tracer) return;
  const uint32_t filled = counter_id(CounterKind::kFilled, index_);
  const uint32_t freed = counter_id(CounterKind::kFreed, index_);
  actor.tracer->wait({.amount = std::numeric_limits<int64_t>::min(),
                      .taken = slots,
                      .counter = pushes ? freed : filled,
                      .name = actor.tracer->name(name_)});
  actor.tracer->signal({actor.counter(pushes ? filled : freed), static_cast<int32_t>(slots)});
}

}  // namespace drypod::tile
