#include "drypod/scheduler/worker/host_device.h"

#include <stdexcept>
#include <utility>

#include "drypod/scheduler/runtime/run_queue.h"

namespace drypod::scheduler {
namespace {

struct HostEnvironment final : devices::Environment {
  explicit HostEnvironment(Outbox& outbox) : outbox(outbox) {}

  void wake(int core) override { queue->wake(core); }
  void send(devices::Packet /*packet*/) override {
    throw std::logic_error("the host device has no links");
  }
  bool must_hold_back(ChipId /*chip*/, int /*core*/) override { return false; }
  void print(std::string text) override { outbox.print(std::move(text)); }

  Outbox& outbox;
  RunQueue* queue = nullptr;
};

}  // namespace

void HostDevice::submit(Executor::Task work, Then then) {
  const std::scoped_lock lock(mutex_);
  if (is_stopping_) return;
  work_ = std::move(work);
  then_ = std::move(then);
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  work_available_.notify_one();
}

devices::Outcome HostDevice::run(devices::Device& device, devices::Launch launch) {
  HostEnvironment environment(outbox_);
  const std::unique_ptr<devices::Run> run = device.start(std::move(launch), environment);
  RunQueue queue(*run, std::nullopt);
  environment.queue = &queue;
  while (queue.has_ready()) {
    if (is_stopping_) return {.halted = true};
    const int core = queue.take();
    queue.give_back(core, run->resume(core));
  }
  return run->finish();
}

void HostDevice::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  work_available_.notify_one();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void HostDevice::serve() {
  executor_.adopt_this_thread();
  std::unique_lock lock(mutex_);
  while (true) {
    work_available_.wait(lock, [&] { return work_ || is_stopping_; });
    if (is_stopping_) return;
    Executor::Task work = std::exchange(work_, nullptr);
    Then then = std::exchange(then_, nullptr);
    lock.unlock();
    std::optional<std::string> error;
    try {
      std::exchange(work, nullptr)();
    } catch (const std::exception& thrown) {
      error = thrown.what();
    }
    executor_.post([this, then = std::move(then), error] {
      if (!is_stopping_) then(error);
    });
    lock.lock();
  }
}

}  // namespace drypod::scheduler
