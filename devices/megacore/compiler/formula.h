#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/simd/kernels.h"

namespace drypod::megacore {

// The lanewise steps that make up an op, over scalars or vectors of one shape.
class Formula {
 public:
  struct Term {
    size_t index;
  };

  explicit Formula(Builder& builder) : builder_(builder) {}

  // As it is stored.
  Term input(const Register& value);
  // As 32-bit lanes.
  Term lanes(const Register& value, bool sign_extend = false) {
    return widen(input(value), value.type.element, sign_extend);
  }
  Term constant(uint32_t bits) { return input(builder_.constant(static_cast<int32_t>(bits))); }

  Term apply(simd::LaneOp op, std::vector<Term> sources);
  Term widen(Term stored, ElementType type, bool sign_extend = false);
  Term narrow(Term lanes, ElementType type);

  // Emits the steps. `value` is the last one, or an input, and is stored as `result`'s type is.
  void emit(Term value, const Register& result);
  // Narrows 32-bit lanes to the type of a result of the op, or of a new temporary, and emits them.
  void emit_result(Term lanes, size_t index = 0);
  Register emit_temporary(Term lanes, const mosaic::Type& type);

 private:
  struct Node {
    Register value;  // of a step, only the type until it is emitted
    simd::Kernel kernel = nullptr;
    std::optional<simd::LaneOp> op;
    std::vector<Term> sources;
  };

  Term add_step(simd::Kernel kernel, std::optional<simd::LaneOp> op, std::vector<Term> sources,
                ElementType element);
  void emit_step(const Node& step, bool may_write_in_place);

  Builder& builder_;
  std::vector<Node> nodes_;
};

// The integer type that is stored as `type` is.
ElementType bits_type(ElementType type);

}  // namespace drypod::megacore
