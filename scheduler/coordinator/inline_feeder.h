#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "drypod/scheduler/coordinator/loader.h"
#include "drypod/scheduler/coordinator/submission.h"

namespace drypod::scheduler {

// Drives the devices that take no command buffers. It hands each one command, and waits for that
// before the next; those that share a dispatch get it together, for one wait. No other device is
// held up, but by the data that it needs from them. Lives on the control loop.
class InlineFeeder {
 public:
  // The references outlive it.
  InlineFeeder(const Hosting& hosting, Loader& loader, Outbox& outbox)
      : hosting_(hosting), loader_(loader), outbox_(outbox) {}

  // Returns how many of its devices are inline. The flight lives until they are all through it.
  size_t add(const Flight& flight);
  // Returns how many are through the flight now. Throws ClusterError if it was not awaited.
  size_t on_completed(const Completed& completed);
  void clear();

  uint64_t waits() const { return waits_; }

 private:
  struct Turn {
    const Flight* flight = nullptr;
    std::deque<const Command*> commands;
    bool is_doomed = false;
  };
  // A command that its inline devices are coming to, or have been given.
  struct Issue {
    std::vector<ChipId> devices;
    size_t devices_awaited = 0;
    size_t hosts_awaited = 0;
    bool is_doomed = false;
  };

  void come_to_next(ChipId device);
  void send(const Flight& flight, const Command& command, Issue& issue);

  const Hosting& hosting_;
  Loader& loader_;
  Outbox& outbox_;
  std::unordered_map<ChipId, std::deque<Turn>> turns_;
  std::unordered_map<uint64_t, Issue> issues_;  // by sequence
  uint64_t waits_ = 0;
};

}  // namespace drypod::scheduler
