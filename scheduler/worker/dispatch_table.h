#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/worker/host_device.h"
#include "drypod/scheduler/worker/local_dispatch.h"
#include "drypod/scheduler/worker/local_submission.h"

namespace drypod::scheduler {

// Runs this host's share of each dispatch, once all of its chips here have come to it. Lives on the
// control loop. A method throws ClusterError at a message that breaks the protocol.
class Gangs {
 public:
  // Called when a dispatch is over, for each of its devices here, and never inside `arrive`.
  using Release = std::function<void(ChipId device, bool is_doomed)>;

  // The references outlive it.
  Gangs(const Pod& pod, const Job::Context& context, devices::RunOptions options,
        HostDevice& host_device, Release release);

  void handle(Load message);
  void handle(const Unload& message) { executables_.erase(message.id); }
  void handle(HostId from, Forward message);
  void handle(HostId from, const Done& message);
  void handle(const Retire& message);

  void arrive(const std::shared_ptr<Batch>& batch, const Command& command, ChipId device,
              bool is_doomed);

  void on_drained(HostId peer);
  // Tells the coordinator of blocked dispatches. That waits for a lull because a packet usually
  // unblocks them within microseconds.
  void on_lull();
  void abandon() { gangs_.clear(); }

 private:
  struct Gang {
    // Inline devices come in submissions of their own.
    std::map<ChipId, std::shared_ptr<Batch>> arrivals;
    size_t awaited = 0;
    std::set<HostId> peers;
    std::vector<std::pair<HostId, devices::Packet>> early_packets;
    std::vector<HostId> peers_done;
    bool has_first_chip = false;
    bool is_doomed = false;
    bool has_doomed_peer = false;
    bool has_sent_done = false;
    std::shared_ptr<const devices::Executable> lone_kernel;  // if it does not communicate
    std::unique_ptr<Job> job;
  };

  devices::Device& device_of(ChipId chip);
  devices::Launch launch_of(const Gang& gang, const command::Dispatch& dispatch) const;
  void start(DispatchId id, Gang& gang, const command::Dispatch& dispatch);
  void review(DispatchId id, bool is_lull);
  void retire(DispatchId id, bool is_stuck);
  void tally(const Gang& gang);
  void conclude(const Gang& gang, Finished finished, bool is_stuck);

  const Pod& pod_;
  Job::Context context_;
  HostDevice& host_device_;
  Release release_;
  std::vector<std::unique_ptr<devices::Device>> devices_;  // by island, and last the host's
  std::unordered_map<ExecutableId, std::shared_ptr<const devices::Executable>> executables_;
  std::unordered_map<DispatchId, Gang> gangs_;
  std::set<DispatchId> spanning_;  // those that run, here and on other hosts
  Tally tally_;
  Executor::Clock::time_point last_tally_ = Executor::Clock::now();
};

}  // namespace drypod::scheduler
