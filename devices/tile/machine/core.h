#pragma once

#include <deque>
#include <optional>
#include <random>

#include "drypod/devices/tile/machine/processor.h"

namespace drypod::tile {

// A Tensix core. Its processors take turns on whichever thread resumes it; one thread at a time may
// call it.
class Core {
 public:
  // `plan` outlives it. It adds the engine to `resources`.
  Core(ProcessorIndex who, const CorePlan& plan, CoreResources resources);

  devices::Run::Status resume();
  // Called once, when no core can run. Returns whether all of its kernels ended.
  bool finish(devices::Outcome& outcome, std::string& trace);
  void report_imbalance() const { resources_.buffers.report_imbalance(resources_.findings); }

 private:
  bool drain();

  CoreResources resources_;
  std::deque<Processor> processors_;
  std::optional<std::minstd_rand> random_;
};

}  // namespace drypod::tile
