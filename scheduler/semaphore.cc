#include "drypod/scheduler/semaphore.h"

#include <future>
#include <map>
#include <mutex>
#include <utility>

namespace drypod::scheduler {
namespace {

// Calls `then` once: when `needed` timepoints are reached, or one fails.
void when_some_reached(const Fence& fence, size_t needed, Completion then) {
  if (fence.empty()) return then(std::nullopt);
  struct Tally {
    std::mutex mutex;
    size_t needed = 0;
    Completion then;
  };
  const auto tally = std::make_shared<Tally>();
  tally->needed = needed;
  tally->then = std::move(then);
  for (const auto& [semaphore, value] : fence) {
    semaphore.when_reached(value, [tally](const std::optional<Failure>& failure) {
      std::unique_lock lock(tally->mutex);
      if (!tally->then || (!failure && --tally->needed > 0)) return;
      const Completion decided = std::exchange(tally->then, nullptr);
      lock.unlock();
      decided(failure);
    });
  }
}

WaitResult wait_for_some(const Fence& fence, size_t needed, std::chrono::nanoseconds limit) {
  const auto promise = std::make_shared<std::promise<std::optional<Failure>>>();
  std::future<std::optional<Failure>> outcome = promise->get_future();
  when_some_reached(fence, needed, [promise](const auto& failure) { promise->set_value(failure); });
  // A deadline near the clock's end would overflow.
  if (limit <= kForever / 2 && outcome.wait_for(limit) == std::future_status::timeout) {
    return {.has_timed_out = true};
  }
  return {.failure = outcome.get()};
}

}  // namespace

struct Semaphore::State {
  std::mutex mutex;
  uint64_t value = 0;
  std::optional<Failure> failure;
  std::multimap<uint64_t, Completion> waiters;
};

Semaphore::Semaphore(uint64_t initial) : state_(std::make_shared<State>()) {
  state_->value = initial;
}

uint64_t Semaphore::value() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->value;
}

std::optional<Failure> Semaphore::failure() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->failure;
}

void Semaphore::signal(uint64_t value) const {
  std::unique_lock lock(state_->mutex);
  if (state_->failure || value <= state_->value) return;
  state_->value = value;
  std::vector<Completion> released;
  auto& waiters = state_->waiters;
  while (!waiters.empty() && waiters.begin()->first <= value) {
    released.push_back(std::move(waiters.extract(waiters.begin()).mapped()));
  }
  lock.unlock();
  for (const Completion& then : released) then(std::nullopt);
}

void Semaphore::fail(Failure failure) const {
  const std::optional<Failure> cause = std::move(failure);
  std::unique_lock lock(state_->mutex);
  if (state_->failure) return;
  state_->failure = cause;
  const auto released = std::exchange(state_->waiters, {});
  lock.unlock();
  for (const auto& [value, then] : released) then(cause);
}

void Semaphore::when_reached(uint64_t value, Completion then) const {
  std::unique_lock lock(state_->mutex);
  const bool is_reached = value <= state_->value;
  if (!is_reached && !state_->failure) {
    state_->waiters.emplace(value, std::move(then));
    return;
  }
  const std::optional<Failure> failure = is_reached ? std::nullopt : state_->failure;
  lock.unlock();
  then(failure);
}

void settle(const Fence& fence, const std::optional<Failure>& failure) {
  for (const auto& [semaphore, value] : fence) {
    if (failure) {
      semaphore.fail(*failure);
    } else {
      semaphore.signal(value);
    }
  }
}

void when_reached(const Fence& fence, Completion then) {
  when_some_reached(fence, fence.size(), std::move(then));
}

WaitResult wait_all(const Fence& fence, std::chrono::nanoseconds limit) {
  return wait_for_some(fence, fence.size(), limit);
}

WaitResult wait_any(const Fence& fence, std::chrono::nanoseconds limit) {
  return wait_for_some(fence, 1, limit);
}

}  // namespace drypod::scheduler
