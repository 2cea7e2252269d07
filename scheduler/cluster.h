#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/devices/interface/run_options.h"
#include "drypod/scheduler/buffer.h"
#include "drypod/scheduler/call.h"
#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/observer.h"
#include "drypod/scheduler/recording.h"
#include "drypod/scheduler/semaphore.h"
#include "drypod/scheduler/statistics.h"
#include "drypod/transport/transport.h"

namespace drypod::proto::debug {
class Report;
class Request;
}  // namespace drypod::proto::debug

namespace drypod::scheduler {

// An emulated pod, as a front end on the coordinator's host sees it. The other hosts `serve`.
//
// A method that takes a fence or a completion never blocks. If its arguments are wrong, it throws
// InputError and does nothing; every later failure comes through its signals or its completion. If
// a wait fails, nothing runs and the signals fail alike. After `close`, all such work fails.
//
// Any thread may call it, completions, hooks and host calls included. But those run on the
// cluster's own threads, so they must not destroy it, and `settle`, `await_clients` and `close`,
// which wait for those threads, throw InputError there.
class Cluster final : public CallSink {
 public:
  struct Options {
    devices::RunOptions run;
    int threads = 0;          // of every host; 0 leaves it to each
    int default_threads = 1;  // of this one
    std::chrono::milliseconds gang_timeout = std::chrono::seconds(30);
    // These get no command buffers: the coordinator hands them each command, and waits for it.
    std::vector<ChipId> inline_devices;
    // These hooks are called on the control loop, so they must not block.
    std::function<void(const std::string& line)> print = [](const std::string&) {};
    // Called just before each `Dispatch` runs. The completion that it returns is called before the
    // caller's.
    std::function<Completion(const Dispatch&)> on_dispatch;
    std::function<void(const std::string& reason)> on_failure;  // once, and not at `close`
    // With `run.is_debugged`, it gets what core/proto/debug.proto describes.
    std::function<void(const proto::debug::Report&)> on_debug;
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

  // Compiles on the calling thread, for chips of the same kind as `like`, or else as the pod's
  // first chip of the kernel's family. Throws InputError.
  std::shared_ptr<const Kernel> compile(KernelSpec spec) const override;
  std::shared_ptr<const Kernel> compile(KernelSpec spec, ChipId like) const;

  // Returns a buffer that can be recorded and bound at once. It gets its memory, all zero, once the
  // waits are reached and the device has room, and then this signals.
  Buffer allocate(ChipId device, int64_t size, const Fence& waits, Fence signals);
  // Frees the buffer once the waits are reached, and then signals. Work that has started keeps the
  // memory until it ends; later work that uses the buffer fails with an input error.
  void deallocate(const Buffer& buffer, const Fence& waits, Fence signals);

  // Starts the commands once the waits are reached, by when their buffers and those of `table` must
  // have memory. Holds those buffers until it signals. Each device runs submissions in the order in
  // which they started. The workers get the commands now, and keep them for later submissions.
  void submit(const std::shared_ptr<const Recording>& commands, const std::vector<Buffer>& table,
              const Fence& waits, Fence signals);
  // Starts at once. The arrays must live until the completion.
  void submit(Dispatch dispatch, const Completion& completion);
  void call(Call call) override;

  // Stops the kernels that are running or queued. Their work fails with an `interrupted` finding,
  // which says where each core was. The cluster stays usable. Never blocks.
  void interrupt();

  // With `run.is_debugged`, no core runs until a request resumes them. Never blocks.
  void debug(const proto::debug::Request& request);

  // Work that is submitted from now on is traced, and shown to `observer`. Null stops that.
  void observe(Observer observer);
  // The totals so far.
  Statistics statistics();
  // Never blocks.
  Progress progress() const;

  // Waits until nothing runs and no call is pending, and ends their executions, so that all of
  // their findings are recorded.
  void settle();
  // Waits until `count` clients of other hosts have left, or the cluster has failed. Returns the
  // first status among theirs that is not zero.
  int await_clients(int count);
  // Fails what is unfinished, lets the other hosts go, and joins the threads. A second call returns
  // the same summary.
  Summary close();

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace drypod::scheduler
