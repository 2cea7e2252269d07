#pragma once

#include <cstdint>
#include <vector>

#include "drypod/core/base/ids.h"

namespace drypod::memory {

// The first read of an undefined value. `site` and `buffer` index the kernel that `chip` ran.
struct Origin {
  ChipId chip = 0;
  int32_t core = 0;
  uint32_t site = 0;
  int32_t buffer = 0;
};

// Which elements of a value are undefined.
struct Taint {
  // A byte an element, in row-major order, 1 where undefined. Empty when all are defined.
  std::vector<uint8_t> mask;
  Origin origin;

  bool any() const { return !mask.empty(); }
};

}  // namespace drypod::memory
