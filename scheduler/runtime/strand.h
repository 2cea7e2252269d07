#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "drypod/scheduler/runtime/executor.h"

namespace drypod::scheduler {

// Runs work that is too long for the control loop on the pool, one piece at a time and in order.
// Only the control loop may call it.
class Strand {
 public:
  // `executor` outlives it.
  explicit Strand(Executor& executor) : executor_(executor) {}
  Strand(const Strand&) = delete;
  Strand& operator=(const Strand&) = delete;
  ~Strand() { cancel(); }

  // Runs `work` on the pool, and then `then` on the control loop, where it may destroy the strand.
  // If either throws, the host fails.
  void run(Executor::Task work, Executor::Task then);
  // Runs `task` on the control loop after all that was queued before: inside this call, if idle.
  template <typename Task>
  void after_queued(Task task) {
    if (is_idle()) return task();
    run(nullptr, std::move(task));
  }
  bool is_idle() const { return !state_ || state_->steps.empty(); }
  // Blocks until the work that has begun returns. Nothing that was queued runs afterwards.
  void cancel();

 private:
  struct Step {
    Executor::Task work;
    Executor::Task then;
  };
  // The executor's tasks share this, since they may outlive the strand.
  struct State {
    std::mutex running;  // held while work runs
    bool is_cancelled = false;
    std::deque<Step> steps;  // the first has been started
  };

  static void start(Executor& executor, const std::shared_ptr<State>& state);

  Executor& executor_;
  std::shared_ptr<State> state_;  // made on first use, since each of a pod's chips has a strand
};

}  // namespace drypod::scheduler
