#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/buffer.h"
#include "drypod/scheduler/call.h"
#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/observer.h"
#include "drypod/scheduler/recording.h"
#include "drypod/scheduler/semaphore.h"
#include "drypod/scheduler/statistics.h"
#include "drypod/transport/transport.h"

namespace drypod::scheduler {

// An emulated pod, as a front end on the coordinator's host sees it. The other hosts `serve`.
// Thread-safe.
//
// No method that takes a fence or a completion ever blocks. It throws InputError, and does nothing,
// if its arguments are wrong; every later failure comes through its signals or its completion. The
// failure of a wait passes to the signals, with nothing run. After `close`, all of them fail.
class Cluster final : public CallSink {
 public:
  struct Options {
    devices::RunOptions run;
    int threads = 0;          // of every host; 0 leaves it to each
    int default_threads = 1;  // of this one
    std::chrono::milliseconds gang_timeout = std::chrono::seconds(30);
    // These get no command buffers: the coordinator hands them each command, and waits for it.
    std::vector<ChipId> inline_devices;
    // These are called on the control loop.
    std::function<void(const std::string& line)> print = [](const std::string&) {};
    // Sees each one-dispatch program just before it runs. What it returns sees the end first.
    std::function<Completion(const Dispatch&)> on_dispatch;
    std::function<void(const std::string& reason)> on_failure;  // once, and not at `close`
  };
  struct Summary {
    Statistics statistics;
    transport::Traffic traffic;
    std::optional<std::string> failure;
  };

  // `journal` outlives it.
  Cluster(Pod pod, Options options, std::unique_ptr<transport::Transport> transport,
          Journal& journal);
  ~Cluster() override;

  const Pod& pod() const override;
  const transport::Transport& transport() const;
  Journal& journal();

  // Throws InputError. The first is for the pod's first chip of the kernel's family.
  std::shared_ptr<const Kernel> compile(KernelSpec spec) const override;
  std::shared_ptr<const Kernel> compile(KernelSpec spec, ChipId like) const;

  // The buffer can be recorded and bound at once, and has memory, all zero, by its signals. While
  // the device is full, those wait for another buffer to be freed.
  Buffer allocate(ChipId device, int64_t size, const Fence& waits, Fence signals);
  // Work that starts afterwards fails if it uses the buffer.
  void deallocate(const Buffer& buffer, const Fence& waits, Fence signals);

  // The workers get the command buffer now, and keep it. Its buffers and those of the binding table
  // are held until the signals, and need memory once the waits are reached. On each device, work
  // runs in the order in which that came about.
  void submit(const std::shared_ptr<const Recording>& commands, const std::vector<Buffer>& table,
              const Fence& waits, Fence signals);
  void submit(Dispatch dispatch, const Completion& completion);
  void call(Call call) override;

  // Work that is submitted from now on is traced, and shown to `observer`. Null stops that.
  void observe(Observer observer);
  // So far.
  Statistics statistics();
  // Never blocks.
  Progress progress() const;

  // Waits until nothing runs and no call is pending, and ends their executions, so that all of
  // their findings are recorded.
  void settle();
  // Waits until `count` clients of other hosts have left, or the cluster has failed. Returns the
  // first status among theirs that is not zero.
  int await_clients(int count);
  // Fails what is unfinished, and lets the other hosts go. May be repeated.
  Summary close();

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace drypod::scheduler
