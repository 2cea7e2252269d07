#pragma once

#include <vector>

#include "drypod/devices/megacore/compiler/builder.h"

namespace drypod::megacore {

// The elements that a load or store touches.
struct ElementAddress {
  Register ref;
  std::vector<Register> indices;
  Dims shape;  // the value's
  Dims steps;
  int dropped_dims = 0;  // leading ones, which the value lacks

  // `operand` is where the op's reference is; the indices follow it.
  static ElementAddress of(Builder& builder, const mosaic::Op& op, size_t operand,
                           const mosaic::Type& value);

  memory::Ref locate(Registers& registers) const;
  // A box of the elements, given in the value's own dimensions.
  memory::Ref locate(Registers& registers, const Dims& start, const Dims& size) const;
};

}  // namespace drypod::megacore
