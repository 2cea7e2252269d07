#pragma once

#include <cstdint>

#include "drypod/core/tensor/dims.h"

// Rough times, in nanoseconds, on a chip of no particular kind. They only guide placement and
// order.
namespace drypod::scheduler::plan {

inline constexpr double kStartCost = 1000;

inline double cost_of_touching(int64_t bytes) {
  return kStartCost + static_cast<double>(bytes) / 1000;
}

inline double cost_of_sending(int64_t bytes) {
  return kStartCost + static_cast<double>(bytes) / 100;
}

inline double cost_of_multiplying(const Dims& lhs, const Dims& rhs) {
  return static_cast<double>(lhs.product()) * static_cast<double>(rhs.back()) / 50'000;
}

}  // namespace drypod::scheduler::plan
