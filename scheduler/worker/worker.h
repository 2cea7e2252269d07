#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/runtime/executor.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/runtime/strand.h"
#include "drypod/scheduler/worker/dispatch_table.h"
#include "drypod/scheduler/worker/host_device.h"
#include "drypod/scheduler/worker/local_submission.h"

namespace drypod::scheduler {

// Holds the memory of one host's devices, and takes each device through its commands in order. Only
// the control loop may call it. A method throws ClusterError at a message that breaks the protocol.
//
// Each device has a queue of submissions. Its first command either finishes at once, or leaves the
// queue busy until a pool task, a dispatch or data from another device resumes it. After a command
// fails, the rest of that submission is skipped on that device. Its sends and dispatches still tell
// their peers, who would otherwise wait for ever.
class Worker {
 public:
  // The references outlive it.
  Worker(const wire::Configure& configuration, Executor& executor, Outbox& outbox,
         OpenRuns& open_runs);
  ~Worker() { abandon(); }

  const Pod& pod() const { return pod_; }
  const Hosting& hosting() const { return hosting_; }
  DispatchTable& dispatches() { return dispatches_; }

  void handle(Record message);
  void handle(const wire::Discard& message) { loaded_.erase(message.id()); }
  void handle(const wire::Allocate& message);
  void handle(const wire::Free& message) { buffers_.erase(message.id()); }
  void handle(Submit message);
  void handle(SendData message);
  // Makes memory of this process a buffer, until it is freed.
  void lend(BufferId id, Payload memory) { buffers_[id] = std::move(memory); }

  void on_drained(HostId peer);
  // Stops all work. Afterwards no borrowed memory is touched, and no other method may be called.
  void abandon();

 private:
  // One device's commands of one submission.
  struct QueueEntry {
    std::shared_ptr<LocalSubmission> submission;
    std::span<const Command* const> commands;  // that are left
    bool upstream_failed = false;
  };
  struct DeviceQueue {
    DeviceQueue(ChipId device, Executor& executor) : device(device), moving(executor) {}

    ChipId device;
    std::deque<QueueEntry> entries;
    bool is_busy = false;  // with its first command
    Strand moving;         // runs large fills and copies
  };

  std::shared_ptr<const LoadedCommands> load(HostCommands source,
                                             const std::vector<ChipId>& only) const;
  void bind(LocalSubmission& submission, std::vector<Binding> bindings) const;

  void resume(DeviceQueue& queue);
  void finish_command(DeviceQueue& queue, bool failed);
  void finish_entry(DeviceQueue& queue);

  // Each leaves the queue busy, or finishes the command.
  void begin(DeviceQueue& queue, const Command& command, const command::Fill& fill);
  void begin(DeviceQueue& queue, const Command& command, const command::Update& update);
  void begin(DeviceQueue& queue, const Command& command, const command::Copy& copy);
  void begin(DeviceQueue& queue, const Command& command, const command::Send& send);
  void begin(DeviceQueue& queue, const Command& command, const command::Receive& receive);
  void begin(DeviceQueue& queue, const Command& command, const command::Dispatch& dispatch);
  void begin(DeviceQueue& queue, const Command& command, const command::Call& call);
  // Runs `work`, which touches so many bytes, or skips it if an earlier command has failed.
  void perform(DeviceQueue& queue, int64_t bytes, Executor::Task work);

  Executor& executor_;
  Outbox& outbox_;
  const Pod pod_;
  const Hosting hosting_;

  std::unordered_map<BufferId, Payload> buffers_;
  std::unordered_map<uint64_t, std::shared_ptr<const LoadedCommands>> loaded_;
  std::unordered_map<uint64_t, SendData> parcels_;  // that have come, by their send's sequence
  std::unordered_map<uint64_t, DeviceQueue*> awaited_parcels_;
  std::map<HostId, std::vector<DeviceQueue*>> held_back_;  // by a congested link
  std::unordered_map<ChipId, DeviceQueue> queues_;
  HostDevice host_device_;
  DispatchTable dispatches_;
};

}  // namespace drypod::scheduler
