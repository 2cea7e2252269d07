#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <random>

#include "drypod/devices/tile/machine/processor.h"

namespace drypod::tile {

// A Tensix core. Its processors take turns on whichever thread resumes it; one thread at a time may
// call it.
class Core {
 public:
  struct Setup {
    ProcessorIndex who;
    const CorePlan& plan;
    const std::vector<KernelArguments>& arguments;
    Chip& chip;
    Fabric& fabric;
    FindingCollector& findings;
    devices::Environment& environment;
    const timing::TensixCosts* costs;
    devices::RunOptions options;
    int number;
  };

  explicit Core(const Setup& setup);

  devices::Run::Status resume();
  // Called once, when no core can run. Returns whether all of its kernels ended.
  bool finish(devices::Outcome& outcome, std::string& trace);
  void report_imbalance() const { buffers_.report_imbalance(parts_.findings); }

 private:
  bool drain();

  CircularBuffers buffers_;
  std::unique_ptr<TileEngine> engine_;
  CoreParts parts_;
  std::deque<Processor> processors_;
  std::optional<std::minstd_rand> random_;
};

}  // namespace drypod::tile
