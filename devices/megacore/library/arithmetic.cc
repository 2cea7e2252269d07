// Built-in kernels that compute, a block at a time.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "drypod/devices/megacore/library/kernels.h"
#include "drypod/devices/megacore/library/writer.h"

namespace drypod::megacore {
namespace {

using devices::Builtin;
using Op = Builtin::Op;
using Value = MosaicWriter::Value;
using enum MosaicWriter::Predicate;
using enum ElementType;

// These keep every kernel within the smallest VMEM.
constexpr int64_t kBlockElements = 1 << 16;
constexpr int64_t kMatmulSide = 512;
constexpr int64_t kMatmulDepth = 1024;

int64_t blocks_in(int64_t size, int64_t block) { return round_up(size, block) / block; }

// An array cut into blocks, with a grid axis for each dimension. A scalar is one element.
struct Blocking {
  explicit Blocking(const Dims& of) : shape(of.empty() ? Dims{1} : of), block(shape), grid(shape) {
    int64_t room = kBlockElements;
    for (int d = shape.size() - 1; d >= 0; --d) {
      block[d] = std::min(shape[d], room);
      grid[d] = blocks_in(shape[d], block[d]);
      room = std::max<int64_t>(room / block[d], 1);
    }
  }

  // The array may be broadcast.
  Value window(MosaicWriter& writer, const ArraySpec& array) const {
    Dims own = block;
    Dims axes = block;
    for (int d = 0; d < shape.size(); ++d) {
      const bool moves = !array.shape.empty() && array.shape[d] == shape[d];
      own[d] = moves ? block[d] : 1;
      axes[d] = moves ? d : -1;
    }
    return writer.window(array.type, own, axes);
  }

  Dims shape;
  Dims block;
  Dims grid;
};

// Each element's index along `dim` of the whole array, whose blocks the grid axis counts.
Value positions(MosaicWriter& writer, const Dims& block, int dim, int axis) {
  const Value size = writer.integer(block[dim]);
  const Value start = writer.op("arith.muli", {writer.grid_index(axis), size}, size);
  const Value within = writer.iota(block, dim);
  return writer.op("arith.addi", {writer.broadcast(start, block), within}, within);
}

// Zeroes the part of a last block that is beyond its array's `size`.
Value trim(MosaicWriter& writer, const Value& value, int dim, int axis, int64_t size) {
  if (size % value.shape[dim] == 0) return value;
  const Value end = writer.broadcast(writer.integer(size), value.shape);
  const Value is_inside = writer.compare(kLess, positions(writer, value.shape, dim, axis), end);
  return writer.op("arith.select", {is_inside, value, writer.splat(value.element, value.shape, 0)},
                   value);
}

ElementType lane_type(ElementType type) { return is_float(type) ? kF32 : kI32; }

Value widen(MosaicWriter& writer, const Value& value, bool is_unsigned) {
  const ElementType wide = lane_type(value.element);
  if (value.element == wide) return value;
  const char* const integer_op =
      is_unsigned || value.element == kI1 ? "arith.extui" : "arith.extsi";
  return writer.op(wide == kF32 ? "arith.extf" : integer_op, {value},
                   MosaicWriter::vector(wide, value.shape));
}

Value narrow(MosaicWriter& writer, const Value& value, ElementType type) {
  if (value.element == type) return value;
  return writer.op(is_float(type) ? "arith.truncf" : "arith.trunci", {value},
                   MosaicWriter::vector(type, value.shape));
}

Value differs(MosaicWriter& writer, const Value& a, const Value& b) {
  return writer.compare(is_float(a.element) ? kFloatUnequal : kUnequal, a, b);
}

Value combine(MosaicWriter& writer, Op op, bool is_unsigned, const Value& a, const Value& b) {
  const auto apply = [&](const char* for_floats, const char* for_signed, const char* for_unsigned) {
    const char* const for_integers = is_unsigned ? for_unsigned : for_signed;
    return writer.op(fmt::format("arith.{}", is_float(a.element) ? for_floats : for_integers),
                     {a, b}, a);
  };
  switch (op) {
    case Op::kSubtract:
      return apply("subf", "subi", "subi");
    case Op::kMultiply:
      return apply("mulf", "muli", "muli");
    case Op::kMaximum:
    case Op::kMaximumOfRows:
      return apply("maximumf", "maxsi", "maxui");
    case Op::kMinimum:
    case Op::kMinimumOfRows:
      return apply("minimumf", "minsi", "minui");
    default:
      return apply("addf", "addi", "addi");
  }
}

// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
Value gelu(MosaicWriter& writer, const Value& x) {
  const auto number = [&](double value) { return writer.splat(kF32, x.shape, value); };
  const auto times = [&](const Value& a, const Value& b) {
    return writer.op("arith.mulf", {a, b}, x);
  };
  const auto plus = [&](const Value& a, const Value& b) {
    return writer.op("arith.addf", {a, b}, x);
  };
  const Value cube = times(times(x, x), x);
  const Value cubic = plus(x, times(number(0.044715), cube));
  const Value tanh =
      writer.op("math.tanh", {times(number(std::sqrt(2 / std::numbers::pi)), cubic)}, x);
  const Value half = times(number(0.5), x);
  return times(half, plus(number(1), tanh));
}

// Converts to f32 or i32 lanes, or to a bool. The builtin's parameter says whether the result is
// unsigned.
Value convert(MosaicWriter& writer, const Builtin& builtin, const Value& lanes) {
  const ElementType to = builtin.results[0].type;
  if (to == kI1) return differs(writer, lanes, writer.splat(lanes.element, lanes.shape, 0));
  if (lane_type(to) == lanes.element) return lanes;
  const char* const to_float = builtin.is_unsigned ? "arith.uitofp" : "arith.sitofp";
  const char* const to_integer = builtin.parameter != 0 ? "arith.fptoui" : "arith.fptosi";
  return writer.op(is_float(to) ? to_float : to_integer, {lanes},
                   MosaicWriter::vector(lane_type(to), lanes.shape));
}

void expect_equal(MosaicWriter& writer, const Blocking& blocking, const Value& a, const Value& b) {
  Value mismatches = widen(writer, differs(writer, a, b), true);
  for (int d = 0; d < blocking.shape.size(); ++d)
    mismatches = trim(writer, mismatches, d, d, blocking.shape[d]);
  const Value row = writer.reshape(mismatches, {1, mismatches.shape.product()});
  const Value zero = writer.splat(kI32, {1}, 0);
  const Value sum = writer.op("vector.multi_reduction", {row, zero}, zero,
                              "kind = #vector.kind<add>, reduction_dims = array<i64: 1>");
  const Value none = writer.integer(0);
  const Value count = writer.op("vector.extract", {sum}, none, "static_position = array<i64: 0>");
  writer.effect("cf.assert", {writer.compare(kEqual, count, none)},
                "msg = \"the two tensors are not equal\"");
}

std::optional<std::string> write_elementwise(const Builtin& builtin) {
  const Op op = builtin.op;
  const bool needs_floats = op == Op::kGelu || op == Op::kExp || op == Op::kTanh;
  const bool takes_bools = op == Op::kConvert || op == Op::kExpectEqual;
  const ElementType type = builtin.operands[0].type;
  if ((needs_floats && !is_float(type)) || (!takes_bools && type == kI1)) return std::nullopt;

  Dims shape = builtin.operands[0].shape;
  for (int d = 0; d < shape.size(); ++d)
    shape[d] = std::max(shape[d], builtin.operands.back().shape[d]);
  const Blocking blocking(shape);
  MosaicWriter writer(blocking.grid, blocking.grid.size());
  std::vector<Value> values;
  values.reserve(builtin.operands.size());
  for (const ArraySpec& operand : builtin.operands)
    values.push_back(blocking.window(writer, operand));
  for (Value& value : values) {
    value =
        writer.broadcast(widen(writer, writer.load(value), builtin.is_unsigned), blocking.block);
  }
  const Value& x = values[0];
  if (op == Op::kExpectEqual) {
    expect_equal(writer, blocking, x, values[1]);
    return writer.finish();
  }

  Value result;
  if (op == Op::kConvert) {
    result = convert(writer, builtin, x);
  } else if (op == Op::kRelu) {
    result =
        combine(writer, Op::kMaximum, builtin.is_unsigned, x, writer.splat(x.element, x.shape, 0));
  } else if (op == Op::kGelu) {
    result = gelu(writer, x);
  } else if (needs_floats) {
    result = writer.op(op == Op::kExp ? "math.exp" : "math.tanh", {x}, x);
  } else {
    result = combine(writer, op, builtin.is_unsigned, x, values[1]);
  }
  const ArraySpec& target = builtin.results[0];
  writer.store(narrow(writer, result, target.type), blocking.window(writer, target));
  return writer.finish();
}

std::string write_iota(const Builtin& builtin) {
  const Blocking blocking(builtin.results[0].shape);
  MosaicWriter writer(blocking.grid, blocking.grid.size());
  const Value first = writer.load_scalar(writer.prefetched(1), 0);
  const Value indices = positions(writer, blocking.block, builtin.parameter, builtin.parameter);
  writer.store(writer.op("arith.addi", {indices, writer.broadcast(first, blocking.block)}, indices),
               blocking.window(writer, builtin.results[0]));
  return writer.finish();
}

// Runs `body` in the step where a grid axis has this index.
void at_step(MosaicWriter& writer, int axis, int64_t index, const std::function<void()>& body) {
  writer.when(writer.grid_index(axis), kEqual, writer.integer(index), body);
}

std::optional<std::string> write_matmul(const Builtin& builtin) {
  const ArraySpec& lhs = builtin.operands[0];
  const ArraySpec& rhs = builtin.operands[1];
  const ElementType type = builtin.results[0].type;
  if (builtin.is_unsigned || lhs.type == kI1 || is_float(type) != is_float(lhs.type))
    return std::nullopt;
  const int64_t depth = lhs.shape[1];
  const int64_t m = std::min(lhs.shape[0], kMatmulSide);
  const int64_t n = std::min(rhs.shape[1], kMatmulSide);
  const int64_t k = std::min(depth, kMatmulDepth);
  const Dims grid{blocks_in(lhs.shape[0], m), blocks_in(rhs.shape[1], n), blocks_in(depth, k)};

  MosaicWriter writer(grid, 2);
  const Value left = writer.window(lhs.type, {m, k}, {0, 2});
  const Value right = writer.window(rhs.type, {k, n}, {2, 1});
  const Value out = writer.window(type, {m, n}, {0, 1});
  const Value sums = writer.scratch(lane_type(type), {m, n});
  at_step(writer, 2, 0, [&] { writer.store(writer.splat(sums.element, sums.shape, 0), sums); });
  const Value a = trim(writer, writer.load(left), 1, 2, depth);
  const Value b = trim(writer, writer.load(right), 0, 2, depth);
  const Value before = writer.load(sums);
  const bool is_wide = lhs.type == kF32 || lhs.type == kF16;
  writer.store(writer.op("tpu.matmul", {a, b, before}, before,
                         is_wide ? "precision = #tpu.contract_precision<fp32>" : ""),
               sums);
  at_step(writer, 2, grid[2] - 1,
          [&] { writer.store(narrow(writer, writer.load(sums), type), out); });
  return writer.finish();
}

std::optional<std::string> write_fold(const Builtin& builtin) {
  const ArraySpec& rows = builtin.operands[0];
  if (rows.type == kI1) return std::nullopt;
  const int64_t length = std::min(rows.shape[1], kBlockElements);
  MosaicWriter writer({blocks_in(rows.shape[1], length), rows.shape[0]}, 1);
  const Value in = writer.window(rows.type, {1, length}, {1, 0});
  const Value out = writer.window(rows.type, {length}, {0});
  const Value kept = writer.scratch(lane_type(rows.type), {length});
  const Value row = writer.reshape(widen(writer, writer.load(in), builtin.is_unsigned), {length});
  at_step(writer, 1, 0, [&] { writer.store(row, kept); });
  writer.when(writer.grid_index(1), kUnequal, writer.integer(0), [&] {
    writer.store(combine(writer, builtin.op, builtin.is_unsigned, writer.load(kept), row), kept);
  });
  at_step(writer, 1, rows.shape[0] - 1,
          [&] { writer.store(narrow(writer, writer.load(kept), rows.type), out); });
  return writer.finish();
}

}  // namespace

std::optional<std::string> write_arithmetic(const Builtin& builtin) {
  switch (builtin.op) {
    case Op::kIota:
      return write_iota(builtin);
    case Op::kMatmul:
      return write_matmul(builtin);
    case Op::kSumRows:
    case Op::kMaximumOfRows:
    case Op::kMinimumOfRows:
      return write_fold(builtin);
    default:
      return write_elementwise(builtin);
  }
}

}  // namespace drypod::megacore
