#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <random>

#include "drypod/devices/tile/machine/processor.h"

namespace drypod::tile {

// A Tensix core. Its processors take turns on whichever thread resumes it.
class Core {
 public:
  struct Setup {
    Who who;
    const CorePlan& plan;
    Chip& chip;
    Fabric& fabric;
    Witness& witness;
    devices::Environment& environment;
    const timing::TensixCosts* costs;
    devices::RunOptions options;
    int number;
  };

  explicit Core(const Setup& setup);

  devices::Run::Status resume();
  // Once nothing can run. Returns whether its kernels all ended.
  bool finish(devices::Outcome& outcome, std::string& trace);
  void report_imbalance() const { buffers_.report_imbalance(parts_.witness); }

 private:
  bool drain();

  CircularBuffers buffers_;
  std::unique_ptr<TileEngine> engine_;
  CoreParts parts_;
  std::deque<Processor> processors_;
  std::optional<std::minstd_rand> random_;
};

}  // namespace drypod::tile
