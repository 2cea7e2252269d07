#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "drypod/devices/megacore/chip/core.h"
#include "drypod/devices/memory/pool.h"

namespace drypod::megacore {

// Runs one chip's grid on more threads than the chip has cores.
//
// The grid is cut into ranges of steps that write different blocks. Workers take the ranges in
// turn, and run each on a fresh core with memory of its own, while the chip's real cores wait. That
// gives the results of a run in order, unless a range reads scratch that it has not written, which
// an earlier one might have. The split is then given up. So it is at any finding, or if an
// undefined value reaches an output. The real cores then run the whole grid, whose operands are
// untouched, and so only they ever report a fault.
class SplitGrid {
 public:
  enum class State : uint8_t { kRunning, kDone, kGivenUp };

  // Null unless the launch gains by it. `cores` are those of its only chip, and have not run. They
  // and the references outlive it.
  static std::unique_ptr<SplitGrid> of(std::span<Core* const> cores, memory::Pool& pool);

  SplitGrid(std::span<Core* const> cores, memory::Pool& pool, std::vector<StepRange> ranges);

  int workers() const { return static_cast<int>(workers_.size()); }
  State state() const { return state_; }

  // As `Run::resume`. The last worker to finish decides the state, and wakes the real cores.
  devices::Run::Status resume(int worker);

  // For a run that was stopped. Adds the places where the workers are, and returns if there are
  // any.
  bool collect(devices::Outcome& outcome);

 private:
  struct Worker {
    Payload scratch;
    Payload arena;
    std::unique_ptr<Core> core;
  };

  void begin(Worker& worker, StepRange steps);
  bool may_have_needed_others(Core& core) const;
  void conclude();

  std::span<Core* const> cores_;
  const Fabric& fabric_;
  const Executable& executable_;
  const CoreProgram& program_;
  memory::Pool& pool_;
  const std::vector<StepRange> ranges_;
  std::vector<Worker> workers_;
  std::atomic<size_t> next_range_ = 0;
  std::atomic<int> unfinished_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<State> state_ = State::kRunning;
};

}  // namespace drypod::megacore
