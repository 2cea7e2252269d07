#pragma once

#include <span>

#include <cstdint>

#include "drypod/core/tensor/dims.h"
#include "drypod/devices/megacore/interpreter/program.h"

namespace drypod::megacore {

// The grid steps of one core, in order.
//
// The leading parallel axes are flattened and split among the cores in contiguous parts. A kernel
// that names cores expects an axis to be the core's number, so it is split on the one that has
// their count. A subcore's grid says which axes are its numbers, and it walks all of the others.
class GridWalk {
 public:
  GridWalk(const Program& program, const Dims& bounds, CoreId id, int cores);
  // Walks these steps, whichever cores they belong to.
  GridWalk(const Dims& bounds, StepRange steps);

  const Dims& bounds() const { return bounds_; }
  // Moves to the next step; the first call moves to the first. Returns false if there is none.
  bool next();
  Dims index() const;
  // Whether this core's steps differ on some of these axes.
  bool varies_on(std::span<const int> axes) const;

 private:
  Dims bounds_;
  Dims walked_;  // the bounds, with 1 for the core's own axes
  Dims index_;
  Dims own_;  // the indices on those axes, and 0 on the others
  int64_t steps_left_ = 0;
  bool has_begun_ = false;
};

}  // namespace drypod::megacore
