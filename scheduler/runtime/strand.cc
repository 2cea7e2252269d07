#include "drypod/scheduler/runtime/strand.h"

#include <utility>

namespace drypod::scheduler {

void Strand::run(Executor::Task work, Executor::Task then) {
  if (!state_) state_ = std::make_shared<State>();
  state_->steps.push_back({std::move(work), std::move(then)});
  if (state_->steps.size() == 1) start(executor_, state_);
}

void Strand::cancel() {
  const std::shared_ptr<State> state = std::exchange(state_, nullptr);
  if (!state) return;
  const std::scoped_lock lock(state->running);
  state->is_cancelled = true;
  state->steps.clear();
}

void Strand::start(Executor& executor, const std::shared_ptr<State>& state) {
  Executor::Task finish = [&executor, state] {
    if (state->is_cancelled) return;
    const Executor::Task then = std::move(state->steps.front().then);
    state->steps.pop_front();
    // Its own `finish` is a later task of the control loop, so it cannot overtake `then`.
    if (!state->steps.empty()) start(executor, state);
    then();
  };
  Executor::Task work = std::move(state->steps.front().work);
  if (!work) return executor.post(std::move(finish));
  executor.post_to_pool([&executor, state, work = std::move(work), finish = std::move(finish)] {
    const std::scoped_lock lock(state->running);
    if (state->is_cancelled) return;
    work();
    executor.post(finish);
  });
}

}  // namespace drypod::scheduler
