#pragma once

#include <array>
#include <initializer_list>

#include "drypod/devices/simd/kernels.h"

// The groups of kernels that `lane_kernel` chooses among. Each gives null for an op that it lacks.
namespace drypod::simd {

class KernelTable {
 public:
  struct Entry {
    LaneOp op;
    Kernel kernel;
  };

  constexpr KernelTable(std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) kernels_[static_cast<size_t>(entry.op)] = entry.kernel;
  }
  Kernel operator[](LaneOp op) const { return kernels_[static_cast<size_t>(op)]; }

 private:
  std::array<Kernel, static_cast<size_t>(LaneOp::kSelect) + 1> kernels_{};
};

Kernel transcendental_kernel(LaneOp op);
Kernel double_kernel(LaneOp op);

}  // namespace drypod::simd
