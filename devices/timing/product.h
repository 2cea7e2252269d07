#pragma once

#include <cstdint>

#include "drypod/core/tensor/element_type.h"

namespace drypod::timing {

struct Spec;

// A stack of matrix products.
struct Product {
  int64_t batches;
  int64_t rows;
  int64_t contracted;
  int64_t columns;
  ElementType type;  // the wider of the operands'
  int passes;

  int64_t flops() const { return 2 * batches * rows * contracted * columns; }
};

// How long one TensorCore's matrix units take at their peak rate. The right operand is cut into
// squares of the unit's size. The rows stream through each, but never in less time than the next
// square takes to load.
double matrix_cycles(const Product& product, const Spec& spec);

}  // namespace drypod::timing
