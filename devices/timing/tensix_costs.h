#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "drypod/devices/timing/spec.h"
#include "drypod/devices/timing/trace.h"

namespace drypod::timing {

// What the operations of a Tensix core cost. Those on tiles are for one tile. The unpacker works
// ahead of the maths, so an operation takes as long as the slower of the two.
class TensixCosts {
 public:
  explicit TensixCosts(const Spec& spec) : tensix_(spec.tensix) {}

  Work instructions(int64_t count) const {
    return {.cycles = std::llround(static_cast<double>(count) * tensix_.cycles_per_instruction)};
  }
  Work noc_issue() const { return {.cycles = std::llround(tensix_.noc_issue_cycles)}; }

  // `unpacked_bytes` is what must come from L1 for it; `phases` is 1 for LoFi, up to 4 for HiFi4.
  Work matmul(int phases, int64_t unpacked_bytes) const {
    const int64_t maths = std::llround(phases * tensix_.matmul_cycles);
    return {std::max(maths, unpacking(unpacked_bytes)), maths, 0, 2 * 32 * 32 * 32};
  }
  // A copy to Dst, or an add, multiply, reduction or transposition.
  Work elementwise(int64_t unpacked_bytes) const {
    const int64_t maths = std::llround(tensix_.elementwise_cycles);
    return {.cycles = std::max(maths, unpacking(unpacked_bytes)), .vector_cycles = maths};
  }
  Work special_function() const {
    const int64_t maths = std::llround(tensix_.special_function_cycles);
    return {.cycles = maths, .vector_cycles = maths};
  }
  Work pack(int64_t bytes) const {
    return {.cycles = std::llround(static_cast<double>(bytes) / tensix_.pack_bytes_per_cycle)};
  }

 private:
  int64_t unpacking(int64_t bytes) const {
    return std::llround(static_cast<double>(bytes) / tensix_.unpack_bytes_per_cycle);
  }

  Spec::Tensix tensix_;
};

}  // namespace drypod::timing
