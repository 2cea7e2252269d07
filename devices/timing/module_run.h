#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "drypod/devices/timing/module_plan.h"
#include "drypod/devices/timing/simulator.h"

namespace drypod::timing {

// One chip's way through a module's plan. It pauses at each kernel that is replayed.
//
// Transfers flow beside the core's work, and the oldest has first claim on its carriers. One that
// the core awaits goes ahead of all others, as XLA would have started it before them.
class ModuleRun {
 public:
  // `module` is an index into the simulator's stats.
  ModuleRun(Simulator& simulator, int32_t module, ChipId chip, Time start);

  // Runs the ops before the next kernel, or all that are left, and returns when they end.
  Time advance(Time now, bool to_end);
  // Whether that would start a collective.
  bool meets_collective(bool to_end) const;

  // The chip enters this kernel of the stats. Returns the label for its span.
  LabelId enter_kernel(int32_t kernel);
  void count_flops(double flops);

 private:
  struct Transfer {
    int32_t item;
    Time left;
    std::optional<Time> start;
  };

  const PricedOp& op_of(size_t item) const { return plan_.ops()[plan_.items()[item].action.op]; }
  bool is_replayed(size_t item) const;
  size_t next_pause(bool to_end) const;
  void start(size_t index);
  void run(const ModulePlan::Item& item);
  void await(const ModulePlan::Item& item);
  void pass(Time duration);
  void finish(const Transfer& transfer, Time end);
  void count(const ModulePlan::Item& item, Time start);
  void count_use(const Price& price, double repeats);

  Simulator& simulator_;
  const int32_t module_;
  const ModulePlan& plan_;
  const ChipId chip_;
  const bool is_counted_;  // in the module's stats

  Time now_;
  size_t next_ = 0;
  int64_t kernels_ahead_ = 0;  // entered, but not yet passed in the plan
  std::optional<int32_t> running_op_;
  std::deque<Transfer> transfers_;
};

}  // namespace drypod::timing
