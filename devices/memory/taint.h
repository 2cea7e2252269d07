#pragma once

#include <cstdint>
#include <vector>

#include "drypod/core/base/ids.h"

namespace drypod::memory {

// The first read of an undefined value. `site` and `buffer` index the kernel that `core` ran.
struct Origin {
  CoreId core;
  uint32_t site = 0;
  int32_t buffer = 0;
};

// Which elements of a value are undefined.
//
// Definedness travels with the data. A read of bytes that nothing wrote gives a mask, and the read
// becomes its origin. Each op computes its result's mask from its operands', and a store or DMA
// writes the mask into the target Buffer. Nothing is reported until a masked element decides an
// address, a branch or a count, or is left in an output. So a kernel may load garbage and select it
// away, and one that never meets an undefined value handles no masks.
struct Taint {
  // A byte an element, in row-major order, 1 where undefined. Empty when all are defined.
  std::vector<uint8_t> mask;
  Origin origin;

  bool any() const { return !mask.empty(); }
};

}  // namespace drypod::memory
