#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/runtime/strand.h"
#include "drypod/scheduler/worker/host_device.h"
#include "drypod/scheduler/worker/local_dispatch.h"
#include "drypod/scheduler/worker/local_submission.h"

namespace drypod::scheduler {

// Holds this host's kernels, and its part of each dispatch that is not over. Only the control loop
// may call it. A method throws ClusterError at a message that breaks the protocol.
//
// A dispatch starts once all of its chips on this host have come to it and its kernels are
// compiled. Packets that come before that are kept. When its cores have all finished, it sends Done
// to its other hosts, and it ends once it has theirs. If its cores are blocked instead, it sends
// Idle to the coordinator, which retires it if nothing on any host can ever unblock them.
//
// Under a debugger, a dispatch that has ended keeps its chips until the coordinator's verdict. If
// it has a finding to show, it then runs once more.
class DispatchTable {
 public:
  // Called when a dispatch is over, for each of its devices here, and never inside `arrive`.
  using Release = std::function<void(ChipId device, bool failed)>;

  // The references outlive it.
  DispatchTable(const Pod& pod, const LocalDispatch::Context& context, HostDevice& host_device,
                Release release);

  void handle(Load message);
  void handle(const wire::Unload& message);
  void handle(HostId from, Forward message);
  void handle(HostId from, const wire::Done& message);
  void handle(const wire::Retire& message);
  void handle(const wire::Lend& message);
  void handle(const wire::Interrupt& message);
  void handle(const debug::Request& message);
  void handle(const debug::Verdict& message);

  // Notes that `device` has come to the dispatch `command`.
  void arrive(const std::shared_ptr<LocalSubmission>& submission, const Command& command,
              ChipId device, bool upstream_failed);
  void on_drained(HostId peer);
  // Tells the coordinator of blocked dispatches. Call it only when the host has nothing else to
  // do, because a packet usually unblocks them within microseconds.
  void report_idle();
  // Blocks until no core, compilation or check is running. None starts afterwards.
  void abandon();

 private:
  struct Entry {
    // By chip, because each inline device comes in a submission of its own.
    std::map<ChipId, std::shared_ptr<LocalSubmission>> arrivals;
    const command::Dispatch* dispatch = nullptr;
    size_t local_chips = 0;
    std::set<HostId> peers;
    std::vector<std::pair<HostId, devices::Packet>> early_packets;
    std::vector<HostId> peers_done;
    bool has_first_chip = false;
    bool upstream_failed = false;
    bool failed = false;
    bool has_sent_done = false;
    std::shared_ptr<const devices::Executable> independent_kernel;  // if it does not communicate
    std::unique_ptr<LocalDispatch> running;
    std::optional<Strand> checking;

    // Only under a debugger.
    std::unique_ptr<LocalDispatch> ended;
    bool has_verdict = false;
  };

  devices::Device& device_of(ChipId chip);
  devices::Launch launch_of(const Entry& entry, const command::Dispatch& dispatch) const;
  void start_or_queue(DispatchId id, const command::Dispatch& dispatch);
  int most_running_alone() const { return 32 + 2 * context_.executor.threads(); }
  void start(DispatchId id, const command::Dispatch& dispatch);
  void review(DispatchId id, bool reports_idle);
  void retire(DispatchId id);
  void check(Finished finished);
  void conclude(Finished finished);
  void release(DispatchId id);
  void review_after_pause();

  const Pod& pod_;
  std::unique_ptr<DebugAgent> debugger_;  // may be null
  LocalDispatch::Context context_;
  HostDevice& host_device_;
  Release release_;
  std::vector<std::unique_ptr<devices::Device>> devices_;  // by island, and last the host's
  std::unordered_map<ExecutableId, std::shared_ptr<const devices::Executable>> executables_;
  Strand compiling_;
  std::unordered_map<DispatchId, Entry> entries_;
  std::set<DispatchId> spanning_;  // those that are running, here and on other hosts
  // Dispatches that need no other can take turns, so that few hold their memory at once.
  int running_alone_ = 0;
  std::deque<std::pair<DispatchId, const command::Dispatch*>> queued_;
  DispatchId interrupted_below_ = 0;
  wire::DispatchCount count_;
  Executor::Clock::time_point count_sent_ = Executor::Clock::now();
};

}  // namespace drypod::scheduler
