#pragma once

#include <utility>

#include "drypod/scheduler/runtime/executor.h"

namespace drypod::scheduler {

// Work that is too long for the control loop, run by the host's threads as if it were a core.
class Chore final : private devices::Run {
 public:
  // `then` is posted to the control loop afterwards.
  Chore(Executor& executor, Executor::Task work, Executor::Task then)
      : executor_(executor),
        work_(std::move(work)),
        crew_{*this, RunQueue(*this, std::nullopt), std::move(then)} {
    executor_.add(crew_);
  }
  // Waits for the work, if it has begun.
  ~Chore() override { executor_.cancel(crew_); }

 private:
  int cores() const override { return 1; }
  ChipId chip_of(int /*core*/) const override { return 0; }
  Status resume(int /*core*/) override {
    work_();
    return Status::kFinished;
  }
  void deliver(const devices::Packet& /*packet*/) override {}
  devices::Outcome finish() override { return {}; }

  Executor& executor_;
  Executor::Task work_;
  Executor::Crew crew_;
};

}  // namespace drypod::scheduler
