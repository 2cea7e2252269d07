#include "drypod/scheduler/coordinator/gate.h"

#include <utility>

namespace drypod::scheduler {

void Gate::enter(const Fence& waits, Fence signals, Action action) {
  std::unique_lock lock(mutex_);
  if (const std::optional<Failure> failure = failure_) {
    lock.unlock();
    return settle(signals, failure);
  }
  const uint64_t ticket = next_ticket_++;
  held_.emplace_hint(held_.end(), ticket, Held{std::move(signals), std::move(action)});
  lock.unlock();
  when_reached(waits, [gate = shared_from_this(), ticket](const std::optional<Failure>& failure) {
    gate->post([gate, ticket, failure] { gate->let_through(ticket, failure); });
  });
}

void Gate::post(Executor::Task task) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) executor_.post(std::move(task));
}

void Gate::close(const Failure& failure) {
  std::unique_lock lock(mutex_);
  if (failure_) return;
  failure_ = failure;
  const std::map<uint64_t, Held> held = std::exchange(held_, {});
  lock.unlock();
  for (const auto& [ticket, work] : held) settle(work.signals, failure);
}

void Gate::let_through(uint64_t ticket, const std::optional<Failure>& failure) {
  std::unique_lock lock(mutex_);
  const auto held = held_.extract(ticket);
  lock.unlock();
  if (!held) return;
  if (failure) return settle(held.mapped().signals, failure);
  held.mapped().action([signals = std::move(held.mapped().signals)](
                           const std::optional<Failure>& outcome) { settle(signals, outcome); });
}

}  // namespace drypod::scheduler
