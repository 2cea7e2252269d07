#pragma once

#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "drypod/devices/megacore/chip/program.h"

namespace drypod::megacore {

// Cuts a program into stretches of straight code as it is built, and counts what each would ask of
// the hardware. A stretch is charged when its first instruction runs.
class Stretches {
 public:
  // Both outlive it.
  Stretches(const std::vector<mosaic::Type>& types, Program& program)
      : types_(types), program_(program) {}

  // These go round the lowering of each op.
  void begin_op(const mosaic::Op& op);
  void end_op(const mosaic::Op& op);
  void add_product(const Demand::Product& product) { demand_.products.push_back(product); }
  // Control may leave here.
  void branch();

 private:
  struct Depth {
    int matrix = 0;
    int cross_lane = 0;
  };

  void cut(bool next_continues);
  void deepen(const mosaic::Op& op, bool crosses_lanes);

  const std::vector<mosaic::Type>& types_;
  Program& program_;
  Demand demand_;
  size_t op_address_ = 0;
  std::optional<size_t> first_address_;
  std::unordered_map<mosaic::ValueId, Depth> depths_;
};

}  // namespace drypod::megacore
