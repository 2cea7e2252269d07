#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "drypod/devices/megacore/chip/core.h"
#include "drypod/devices/megacore/interpreter/program.h"

namespace drypod::megacore {

// Holds one core's grid to its promises about an output that is not aliased. The steps that visit a
// block must follow each other, unless the window reloads it, and agree on every parallel axis.
class OutputVisits {
 public:
  // `window` outlives it.
  explicit OutputVisits(const Window& window) : window_(window) {}

  // Call when the window moves to the block at `start`, or stays there into another iteration of
  // the parallel axes. `part` is the block's, in the array.
  void add(Core& core, const Dims& start, const memory::Ref& part, int64_t iteration);

 private:
  const Window& window_;
  boost::unordered_flat_map<int64_t, int64_t> iterations_;  // by a block's first element
  bool is_broken_ = false;
};

}  // namespace drypod::megacore
