#pragma once

#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "drypod/devices/megacore/interpreter/program.h"

namespace drypod::megacore {

// Cuts a program into basic blocks as it is built, and adds up each one's BlockCost. A block also
// ends where the hardware's compiler would not move work across, and at a named scope. The timing
// model charges a block when its first instruction runs.
class BasicBlocks {
 public:
  // Both outlive it.
  BasicBlocks(const std::vector<mosaic::Type>& types, Program& program)
      : types_(types), program_(program) {}

  // Call these before and after lowering each op.
  void begin_op(const mosaic::Op& op);
  void end_op(const mosaic::Op& op);
  void add_product(const BlockCost::Product& product) { cost_.products.push_back(product); }
  // Ends the block with a branch.
  void branch();

 private:
  struct Depth {
    int matrix = 0;
    int cross_lane = 0;
  };

  void cut(bool next_continues);
  void extend_chains(const mosaic::Op& op, bool crosses_lanes);

  const std::vector<mosaic::Type>& types_;
  Program& program_;
  BlockCost cost_;
  size_t op_address_ = 0;
  std::optional<size_t> first_address_;
  std::unordered_map<mosaic::ValueId, Depth> depths_;
};

}  // namespace drypod::megacore
