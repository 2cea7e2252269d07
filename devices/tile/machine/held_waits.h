#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <set>

#include "drypod/devices/interface/device.h"

namespace drypod::tile {

// Keeps a wait for a count from passing while another core of this host can still run.
//
// A wait is ordered only after the increments that it could not have passed without. Which those
// are shows only once every increment that could have come first has come. So a wait that has its
// count is held until the end of the round, which is when no core can run. A core may poll for ever
// without blocking, so a round also has a limit of slices. Thread-safe.
class HeldWaits {
 public:
  // `environment` outlives it.
  explicit HeldWaits(devices::Environment& environment) : environment_(environment) {}

  // Call it for each core, before any runs.
  void add_core();
  // In place of the environment's.
  void wake(int core);
  void begin_slice(int core);
  void end_slice(int core, devices::Run::Status status);

  // Returns the round. The core is woken when that has ended.
  int64_t hold(int core);
  bool has_ended(int64_t round) const { return round < round_; }

 private:
  enum class State : uint8_t { kBlocked, kRunning, kRunnable, kFinished };

  void end_round();

  devices::Environment& environment_;
  std::deque<std::atomic<State>> states_;
  std::atomic<int> awake_ = 0;  // cores that are running or runnable
  std::atomic<int64_t> round_ = 0;
  std::atomic<int64_t> slices_ = 0;  // in this round

  std::mutex mutex_;
  std::set<int> holders_;
};

}  // namespace drypod::tile
