#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "drypod/devices/megacore/compiler/address.h"
#include "drypod/devices/simd/kernels.h"

namespace drypod::megacore {

// One SIMD loop over a whole vector. It skips the dimensions that all of its sources broadcast.
struct VectorStep {
  simd::Kernel kernel;
  Register result;
  Storage storage;
  std::vector<Register> sources;
  std::optional<ElementAddress> store;  // where the result goes next
  size_t address = 0;

  void operator()(Interpreter& core) const;
};

// Makes the instructions of a chain's steps, which were just emitted, run together a few rows at a
// time. What they pass to each other then stays in the cache. The results are the same.
void fuse(Builder& builder, std::vector<VectorStep> steps);

}  // namespace drypod::megacore
