#pragma once

#include <cstdint>

#include "drypod/devices/megacore/verifier/dataflow.h"

namespace drypod::megacore::verifier {

// The VMEM that holds the values for which a TensorCore has no registers.
struct Spills {
  int64_t least_bytes = 0;
  int64_t likely_bytes = 0;
  const mosaic::Op* largest = nullptr;  // the op that makes the largest of those values
};

// The compiler splits every op into ops on single registers, and orders those freely. So a large
// value that flows from memory to memory costs nothing: a product of 6 MiB is reported to compile
// with 1 MiB to spare. Four kinds of value cannot flow, and the largest of them is counted.
//
// - A product that is reduced, and then combined with that reduction, as in a softmax. One report
//   puts its spill at 99% of its size. The lower bound takes three quarters.
// - What a loop carries from one turn to the next. All of that is held, beside the others.
// - A product that is an operand of another. Only the estimate counts it.
// - A part of what is transposed, which is a fifth in the one report. Only the estimate counts it.
Spills spills_of(const Dataflow& flow);

}  // namespace drypod::megacore::verifier
