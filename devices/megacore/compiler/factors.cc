#include "drypod/devices/megacore/compiler/factors.h"

#include <algorithm>

#include "drypod/devices/megacore/compiler/formula.h"

namespace drypod::megacore {

int passes_for_f32(const mosaic::Attributes& attributes) {
  const std::string_view precision = attributes.keyword_or("precision", "bf16");
  if (precision == "bf16") return 1;
  if (precision == "bf16x3") return 3;
  return precision == "bf16x9" ? 9 : 6;
}

void count_product(Builder& builder, BlockCost::Product product, ElementType lhs, ElementType rhs) {
  product.type = std::ranges::max(lhs, rhs, {}, bit_width);
  product.passes = product.type == ElementType::kF32 ? passes_for_f32(builder.attributes()) : 1;
  builder.blocks().add_product(product);
}

Register factor_lanes(Builder& builder, const Register& value, bool as_float) {
  require(value.type.is_vector(), "an operand is not a vector");
  const ElementType element = value.type.element;
  require(as_float || !is_float(element), "it sums floats into integers");
  Formula formula(builder);
  Formula::Term lanes = formula.lanes(value, /*sign_extend=*/true);
  if (as_float && !is_float(element)) lanes = formula.apply(simd::LaneOp::kSToF, {lanes});
  if (element == ElementType::kF32 && passes_for_f32(builder.attributes()) == 1) {
    lanes = formula.apply(simd::LaneOp::kRoundToBf16, {lanes});
  }
  return formula.emit_temporary(
      lanes, value.type.with_element(as_float ? ElementType::kF32 : ElementType::kI32));
}

}  // namespace drypod::megacore
