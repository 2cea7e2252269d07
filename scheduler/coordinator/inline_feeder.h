#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <unordered_map>
#include <vector>

#include "drypod/scheduler/coordinator/loader.h"
#include "drypod/scheduler/coordinator/submission.h"

namespace drypod::scheduler {

// Drives the inline devices, which take no command buffers. It hands each device one command, and
// waits for that to end before the next. Devices that share a dispatch get it together, for one
// wait. Other devices are held up only by the data that they need from these. Only the control loop
// may call it, except for `waits`.
class InlineFeeder {
 public:
  // The references outlive it.
  InlineFeeder(const Hosting& hosting, Loader& loader, Outbox& outbox)
      : hosting_(hosting), loader_(loader), outbox_(outbox) {}

  // Returns how many of its devices are inline. The submission must live until they have finished
  // it.
  size_t add(const Submission& submission);
  // Returns how many devices have just finished the submission. Throws ClusterError if they were
  // given no such command.
  size_t on_completed(const wire::Completed& completed);
  void clear();

  uint64_t waits() const { return waits_; }

 private:
  // What one device has left to do of one submission.
  struct QueueEntry {
    const Submission* submission = nullptr;
    std::deque<const Command*> commands;
    bool upstream_failed = false;
  };
  // A command that its inline devices are coming to, or have been given.
  struct IssuedCommand {
    std::vector<ChipId> devices;
    size_t devices_awaited = 0;
    size_t hosts_awaited = 0;
    bool upstream_failed = false;
  };

  void advance(ChipId device);
  void send(const Submission& submission, const Command& command, IssuedCommand& issued);

  const Hosting& hosting_;
  Loader& loader_;
  Outbox& outbox_;
  std::unordered_map<ChipId, std::deque<QueueEntry>> queues_;
  std::unordered_map<uint64_t, IssuedCommand> issued_;  // by sequence
  std::atomic<uint64_t> waits_ = 0;
};

}  // namespace drypod::scheduler
