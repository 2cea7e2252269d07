#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "drypod/scheduler/runtime/executor.h"
#include "drypod/scheduler/semaphore.h"

namespace drypod::scheduler {

// Holds work back until its waits are reached, and then starts it on the control loop. So waiting
// work takes no place in a device's queue, where it could block the work that it waits for. Any
// thread may call it. Semaphores and buffers share it, because they may outlive their cluster.
class Gate : public std::enable_shared_from_this<Gate> {
 public:
  // Runs on the control loop. It must have the completion called once, now or later.
  using Action = std::function<void(const Completion&)>;

  // `executor` must run until `close`.
  explicit Gate(Executor& executor) : executor_(executor) {}

  // Never blocks. If a wait fails, the action is dropped and the signals fail alike. Work whose
  // waits are already reached goes through in the order in which it entered.
  void enter(const Fence& waits, Fence signals, Action action);
  // Posts to the control loop, or drops the task if the gate is closed.
  void post(Executor::Task task);
  // Fails the work that is held, and all that comes later. Only the first call counts.
  void close(const Failure& failure);

 private:
  struct Held {
    Fence signals;
    Action action;
  };

  void let_through(uint64_t ticket, const std::optional<Failure>& failure);

  Executor& executor_;
  std::mutex mutex_;
  std::map<uint64_t, Held> held_;
  uint64_t next_ticket_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace drypod::scheduler
