#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drypod/devices/timing/product.h"
#include "drypod/devices/timing/trace.h"

namespace drypod::megacore {

// The work that a basic block gives each unit of a TensorCore, whatever its generation. Vector work
// is counted in 8x128 registers, and on a subcore in words.
struct BlockCost {
  using Product = timing::Product;

  std::vector<Product> products;
  int64_t vector_ops = 0;
  int64_t bf16_ops = 0;  // as many as they would be in f32
  int64_t transcendentals = 0;
  int64_t cross_lane_ops = 0;
  int64_t loads = 0;
  int64_t stores = 0;
  int64_t scalar_ops = 0;
  int64_t branches = 0;
  // The most ops of each kind on a chain in which each needs the result of the last.
  int matrix_depth = 0;
  int cross_lane_depth = 0;
  // Only the edge of a named scope separates it from the previous block, so the two are priced as
  // one.
  bool continues = false;
};

// A core's units work side by side, so a basic block takes as long as the busiest of them, plus the
// part of the matrix or vector work that is not hidden, plus the latencies on its longest chain.
std::vector<timing::Work> price_blocks(std::span<const BlockCost> blocks, const timing::Spec& spec);
std::vector<timing::Work> price_subcore_blocks(std::span<const BlockCost> blocks,
                                               const timing::Spec& spec);

}  // namespace drypod::megacore
