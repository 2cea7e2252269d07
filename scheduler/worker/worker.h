#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/runtime/executor.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/runtime/pool_task.h"
#include "drypod/scheduler/worker/dispatch_table.h"
#include "drypod/scheduler/worker/host_device.h"
#include "drypod/scheduler/worker/local_submission.h"

namespace drypod::scheduler {

// Holds the memory of one host's devices, and takes each through its commands in order. Lives on
// the control loop. A method throws ClusterError at a message that breaks the protocol.
class Worker {
 public:
  // The references outlive it.
  Worker(const Configure& configuration, Executor& executor, Outbox& outbox);
  ~Worker() { abandon(); }

  const Pod& pod() const { return pod_; }
  const Hosting& hosting() const { return hosting_; }
  Gangs& gangs() { return gangs_; }

  void handle(Record message);
  void handle(const Discard& message) { routines_.erase(message.id); }
  void handle(const Allocate& message);
  void handle(const Free& message) { buffers_.erase(message.buffer); }
  void handle(Submit message);
  void handle(Transfer message);
  // Makes memory of this process a buffer, until it is freed.
  void lend(BufferId id, Payload memory) { buffers_[id] = std::move(memory); }

  void on_drained(HostId peer);
  // Stops all work. Afterwards no borrowed memory is touched, and no other method may be called.
  void abandon();

 private:
  // A device's share of a batch.
  struct Turn {
    std::shared_ptr<Batch> batch;
    std::span<const Command* const> commands;  // that are left
    bool is_doomed = false;
  };
  struct Lane {
    ChipId device = 0;
    std::deque<Turn> turns;
    bool is_busy = false;  // with its first command
    std::unique_ptr<Chore> chore;
  };

  std::shared_ptr<const Routine> sort_out(Script script, const std::vector<ChipId>& only) const;
  void bind(Batch& batch, std::vector<Binding> bindings) const;

  void resume(Lane& lane);
  void finish_command(Lane& lane, bool is_doomed);
  void finish_turn(Lane& lane);

  // Each leaves the lane busy, or finishes the command.
  void begin(Lane& lane, const Command& command, const command::Fill& fill);
  void begin(Lane& lane, const Command& command, const command::Update& update);
  void begin(Lane& lane, const Command& command, const command::Copy& copy);
  void begin(Lane& lane, const Command& command, const command::Send& send);
  void begin(Lane& lane, const Command& command, const command::Receive& receive);
  void begin(Lane& lane, const Command& command, const command::Dispatch& dispatch);
  void begin(Lane& lane, const Command& command, const command::Call& call);
  // Skips the work of a doomed turn.
  void perform(Lane& lane, int64_t bytes, Executor::Task work);

  Executor& executor_;
  Outbox& outbox_;
  const Pod pod_;
  const Hosting hosting_;

  std::unordered_map<BufferId, Payload> buffers_;
  std::unordered_map<uint64_t, std::shared_ptr<const Routine>> routines_;
  std::unordered_map<uint64_t, Transfer> parcels_;  // that have come, by their send's sequence
  std::unordered_map<uint64_t, Lane*> awaited_parcels_;
  std::map<HostId, std::vector<Lane*>> held_back_;  // by a congested link
  std::unordered_map<ChipId, Lane> lanes_;
  HostDevice host_device_;
  Gangs gangs_;
};

}  // namespace drypod::scheduler
