#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "drypod/devices/interface/device.h"

namespace drypod::scheduler {

// Decides which of one run's cores goes next. Not thread-safe: the executor locks it.
//
// Without a seed, the cores take turns. With one, each core gets a speed, up to a thousand times
// another's, and ready cores are drawn at random in proportion to it. So some chips run far ahead,
// which shows faults that even progress would hide.
class RunQueue {
 public:
  // Every core starts out waiting for its turn.
  RunQueue(const devices::Run& run, std::optional<uint64_t> seed);

  bool has_ready() const { return !ready_.empty(); }
  size_t ready() const { return ready_.size(); }
  bool has_running() const { return running_ > 0; }
  bool is_idle() const { return !has_ready() && !has_running(); }
  bool is_finished() const { return finished_ == std::ssize(states_); }

  // Removes a ready core, which counts as running until it is given back.
  int take();
  void give_back(int core, devices::Run::Status status);
  // Returns whether that made the core ready.
  bool wake(int core);
  // No core becomes ready from now on.
  void cancel();

 private:
  enum class State : uint8_t { kReady, kRunning, kWokenWhileRunning, kBlocked, kFinished };

  std::vector<State> states_;
  std::deque<int> ready_;
  int running_ = 0;
  int finished_ = 0;
  bool is_cancelled_ = false;

  std::optional<std::mt19937_64> random_;
  std::vector<uint32_t> speeds_;  // by core
};

}  // namespace drypod::scheduler
