#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/runtime/executor.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// The coordinator's CPU as a device. Its work blocks (files, callbacks, a kernel run to its end),
// so it has a thread of its own, and to the scheduler looks as asynchronous as any chip. Only
// the control loop may call it, except for `run`.
class HostDevice {
 public:
  using Then = std::function<void(const std::optional<std::string>& error)>;

  // The references outlive it.
  HostDevice(Executor& executor, Outbox& outbox) : executor_(executor), outbox_(outbox) {}
  ~HostDevice() { stop(); }

  // Never blocks. `then` is posted to the control loop, with the message of what `work` threw. One
  // piece of work at a time.
  void submit(Executor::Task work, Then then);
  // For `work` to call. Returns when the kernel can go no further, or the device is stopped.
  devices::Outcome run(devices::Device& device, devices::Launch launch);
  // Blocks until the work that has begun returns. No `then` is called afterwards.
  void stop();

 private:
  void serve();

  Executor& executor_;
  Outbox& outbox_;
  std::mutex mutex_;
  std::condition_variable work_available_;
  Executor::Task work_;
  Then then_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace drypod::scheduler
