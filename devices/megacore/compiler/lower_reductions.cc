#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>

#include "drypod/devices/megacore/compiler/formula.h"
#include "drypod/devices/megacore/compiler/lower_scans.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::Operand;
using memory::View;
using simd::kLaneBytes;
using simd::LaneOp;
using enum LaneOp;

struct ReductionKind {
  std::string_view name;
  bool is_float;
  LaneOp op;
  uint32_t identity;
};

ReductionKind kind_of(Builder& builder) {
  constexpr auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  static constexpr auto kKinds = std::to_array<ReductionKind>({
      {"add", true, kAddF, bits(-0.0F)},
      {"mul", true, kMulF, bits(1.0F)},
      {"maximumf", true, kMaxF, bits(-kInfinity)},
      {"minimumf", true, kMinF, bits(kInfinity)},
      {"maxf", true, kMaxF, bits(-kInfinity)},
      {"minf", true, kMinF, bits(kInfinity)},
      {"maxnumf", true, kMaxNumF, bits(-kInfinity)},
      {"minnumf", true, kMinNumF, bits(kInfinity)},
      {"add", false, kAddI, 0},
      {"mul", false, kMulI, 1},
      {"maxsi", false, kMaxS, 0x8000'0000},
      {"minsi", false, kMinS, 0x7FFF'FFFF},
      {"maxui", false, kMaxU, 0},
      {"minui", false, kMinU, UINT32_MAX},
      {"and", false, kAnd, UINT32_MAX},
      {"or", false, kOr, 0},
      {"xor", false, kXor, 0},
  });
  const std::string_view name = builder.attributes().at("kind").keyword();
  const bool on_floats = is_float(builder.operand(0).type.element);
  const auto* const kind = std::ranges::find_if(kKinds, [&](const ReductionKind& known) {
    return known.name == name && known.is_float == on_floats;
  });
  require(kind != kKinds.end(), "its kind, " + std::string(name) + ", is not supported");
  return *kind;
}

Register as_lanes(Builder& builder, const Register& value, bool sign_extend) {
  require(value.type.is_vector() && !value.type.shape.empty(), "its operand is not a vector");
  if (bit_width(value.type.element) == 32) return value;
  Formula formula(builder);
  return formula.emit_temporary(formula.lanes(value, sign_extend),
                                value.type.with_element(ElementType::kI32));
}

// `shape` with 1 for each of `dims`.
Dims collapse(Dims shape, const Dims& dims) {
  for (const int64_t dim : dims) shape[checked_axis(dim, shape)] = 1;
  return shape;
}

Action taint_collapsed(const Register& result, const Register& source, const Dims& kept) {
  return taint_with(result, {source}, [=](Registers& registers, std::span<uint8_t> mask) {
    const Dims strides = View::spread(nullptr, kept, 1).strides;
    const bool folds_rows = strides.back() == 0;
    const uint8_t* row = registers.taint(source).mask.data();
    Dims rows = source.type.shape;
    const int64_t width = rows.back();
    rows.pop_back();
    for_each_index(rows, [&](const Dims& index) {
      uint8_t* const out = &mask[dot(index, strides)];
      if (folds_rows) {
        *out = std::accumulate(row, row + width, *out, std::bit_or<uint8_t>());
      } else {
        std::transform(row, row + width, out, out, std::bit_or<uint8_t>());
      }
      row += width;
    });
  });
}

// Folds each row first, if the last dimension is reduced. The other dimensions are then folded by a
// lanewise op whose target has a stride of 0 along them.
struct Reduction {
  ReductionKind kind;
  Register source;
  Register result;
  Dims kept;
  Storage dense;
  Storage rows;
  Storage storage;

  void operator()(Interpreter& core) const {
    Registers& registers = core.registers();
    const View total = fold(registers, registers.view(source));
    registers.set(result, View::dense(total.data, result.type.shape, kLaneBytes));
  }

  // Takes elements of the source's shape, and returns a view that broadcasts back to that.
  View fold(Registers& registers, View view) const {
    Dims shape = source.type.shape;
    if (kept.back() != shape.back()) {
      view = reduce_rows(registers, view);
      shape.back() = 1;
    }
    std::byte* const data = registers.at(storage);
    const View total = View::spread(data, kept, kLaneBytes);
    std::fill_n(reinterpret_cast<uint32_t*>(data), kept.product(), kind.identity);
    const std::array<Operand, 2> operands{{{&total, kLaneBytes}, {&view, kLaneBytes}}};
    map(simd::lane_kernel(kind.op), shape, operands[0], operands);
    return total;
  }

  View reduce_rows(Registers& registers, View view) const {
    Dims shape = source.type.shape;
    if (!is_dense(shape, kLaneBytes, view)) {
      view = copy_dense(shape, kLaneBytes, registers.at(dense), view);
    }
    const int64_t width = std::exchange(shape.back(), 1);
    const simd::Source block{view.data, width * kLaneBytes, false};
    simd::row_reduce_kernel(kind.op)({shape.product(), width}, {registers.at(rows), kLaneBytes},
                                     &block);
    return View::dense(registers.at(rows), shape, kLaneBytes);
  }
};

void lower_multi_reduction(Builder& builder) {
  const ReductionKind kind = kind_of(builder);
  const bool is_signed = kind.op == kMaxS || kind.op == kMinS;
  const Register source = as_lanes(builder, builder.operand(0), is_signed);
  const Dims kept = collapse(source.type.shape, builder.attributes().dims("reduction_dims"));
  const mosaic::Type type = builder.result_type().with_element(ElementType::kI32);
  require(!type.is_ref() && type.shape.product() == kept.product(), "its shapes do not agree");
  const Register reduced = builder.temporary(type);
  builder.emit(Reduction{kind, source, reduced, kept, builder.scratch(source.type.bytes()),
                         builder.scratch(source.type.bytes() / source.type.shape.back()),
                         builder.storage_for(reduced)},
               taint_collapsed(reduced, source, kept), 100 + source.type.shape.product() / 4);

  Formula formula(builder);
  const Formula::Term total = formula.apply(
      kind.op, {formula.lanes(builder.operand(1), is_signed), formula.input(reduced)});
  formula.emit_result(total);
}

// The first NaN wins, and otherwise the first of equals. So it is the least index among the
// elements that are NaN or equal to the extreme, which is NaN if any is.
void lower_reduce_index(Builder& builder) {
  const std::string_view kind = builder.attributes().at("kind").keyword();
  if (kind == "find_first_set") return lower_mask_reduction(builder);
  require(is_float(builder.operand(0).type.element) && (kind == "arg_max" || kind == "arg_min"),
          "it is not an arg_max or arg_min of floats");
  const Register source = as_lanes(builder, builder.operand(0), false);
  const int64_t axis = builder.attributes().integer("axis");
  const Dims kept = collapse(source.type.shape, {axis});
  const Register result = builder.define_result();
  require(!result.type.is_ref() && result.type.shape.product() == kept.product(),
          "its shapes do not agree");

  require(result.type.is_vector(), "its result is not a vector");
  const Dims& shape = source.type.shape;
  const int dim = static_cast<int>(axis);
  const Storage dense = builder.scratch(source.type.bytes());
  const Storage rows = builder.scratch(source.type.bytes() / shape.back());
  const auto reduction = [&](LaneOp op, uint32_t identity) {
    return Reduction{{.op = op, .identity = identity},
                     source,
                     result,
                     kept,
                     dense,
                     rows,
                     builder.scratch(kept.product() * kLaneBytes)};
  };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<int32_t> indices(shape[dim]);
  std::iota(indices.begin(), indices.end(), 0);
  const auto find = [=,
                     extreme = kind == "arg_max"
                                   ? reduction(kMaxF, std::bit_cast<uint32_t>(-kInfinity))
                                   : reduction(kMinF, std::bit_cast<uint32_t>(kInfinity)),
                     least = reduction(kMinS, INT32_MAX),
                     storage = builder.storage_for(result)](Interpreter& core) {
    Registers& registers = core.registers();
    const View elements = registers.view(source);
    const View best = extreme.fold(registers, elements);
    View places{reinterpret_cast<std::byte*>(const_cast<int32_t*>(indices.data())),
                Dims::filled(shape.size(), 0)};
    places.strides[dim] = kLaneBytes;
    const View candidates = View::dense(registers.at(dense), shape, kLaneBytes);
    map(simd::index_if_equal_kernel(), shape, Operand{&candidates, kLaneBytes},
        {{{&elements, kLaneBytes}, {&best, kLaneBytes}, {&places, kLaneBytes}}});
    const View found =
        View::dense(least.fold(registers, candidates).data, result.type.shape, kLaneBytes);
    const int bytes = result.type.element_bytes();
    const View target = View::dense(registers.at(storage), result.type.shape, bytes);
    map(simd::narrow_kernel(result.type.element), result.type.shape, Operand{&target, bytes},
        {{{&found, kLaneBytes}}});
    registers.set(result, target);
  };
  builder.emit(find, taint_collapsed(result, source, kept), source.type.shape.product());
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules["vector.multi_reduction"] = {OpEffects::kPure, lower_multi_reduction};
  rules["tpu.reduce_index"] = {OpEffects::kPure, lower_reduce_index};
}

}  // namespace drypod::megacore
