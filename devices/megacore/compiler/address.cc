#include "drypod/devices/megacore/compiler/address.h"

#include <algorithm>

namespace drypod::megacore {

ElementAddress ElementAddress::of(Builder& builder, const mosaic::Op& op, size_t operand,
                                  const mosaic::Type& value) {
  require(operand < op.operands.size(), "it lacks an operand");
  ElementAddress address{.ref = builder.value(op.operands[operand])};
  builder.buffer_of(address.ref);
  const int rank = address.ref.type.shape.size();
  require(operand + rank < op.operands.size() && value.shape.size() <= rank &&
              value.element == address.ref.type.element,
          "its indices or value do not fit the memref");
  address.indices = builder.values(std::span(op.operands).subspan(operand + 1, rank));
  require(are_scalars(address.indices), "an index is not a scalar");

  address.dropped_dims = rank - value.shape.size();
  address.shape = value.shape;
  if (op.attributes.has("strides")) address.steps = op.attributes.dims("strides");
  if (address.steps.empty()) address.steps = Dims::filled(rank, 1);
  const auto is_forward = [](int64_t step) { return step >= 0 && step <= INT32_MAX; };
  require(address.steps.size() == rank && std::ranges::all_of(address.steps, is_forward),
          "its strides do not fit the memref");
  return address;
}

// Most accesses are to the whole of a reference.
memory::Ref ElementAddress::locate(Registers& registers) const {
  const memory::Ref& whole = registers.ref(ref);
  bool is_whole = dropped_dims == 0 && whole.in_bounds();
  for (int d = 0; is_whole && d < shape.size(); ++d) {
    is_whole = whole.shape[d] == shape[d] && steps[d] == 1 && registers.scalar(indices[d]) == 0;
  }
  return is_whole ? whole : locate(registers, Dims::filled(shape.size(), 0), shape);
}

memory::Ref ElementAddress::locate(Registers& registers, const Dims& start,
                                   const Dims& size) const {
  memory::Ref part = registers.ref(ref);
  for (int d = 0; d < steps.size(); ++d) {
    const int own = d - dropped_dims;
    part.slice(d, registers.scalar(indices[d]) + (own < 0 ? 0 : start[own] * steps[d]),
               own < 0 ? 1 : size[own], steps[d]);
  }
  for (int d = 0; d < dropped_dims; ++d) part.squeeze(0);
  return part;
}

}  // namespace drypod::megacore
