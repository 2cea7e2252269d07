#pragma once

#include "drypod/devices/megacore/compiler/builder.h"

// What the ops that multiply on the matrix unit share.
namespace drypod::megacore {

// How many bf16 products the op's precision makes of a product of f32s. With one, each operand is
// rounded to bf16.
int passes_for_f32(const mosaic::Attributes& attributes);

// Notes an op's product for the timing model.
void count_product(Builder& builder, BlockCost::Product product, ElementType lhs, ElementType rhs);

// A vector as the matrix unit takes it, in f32 or i32, for the current op.
Register factor_lanes(Builder& builder, const Register& value, bool as_float);

}  // namespace drypod::megacore
