#include "drypod/devices/megacore/library/writer.h"

#include <fmt/format.h>

#include <span>

namespace drypod::megacore {
namespace {

using Value = MosaicWriter::Value;

constexpr int kVersion = 15;

std::string spell(ElementType type, const Dims& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}x", size);
  return text + std::string(name_of(type));
}

template <typename Part>
std::string list(std::span<const Value> values, const Part& part) {
  std::string text;
  for (const Value& value : values) text += (text.empty() ? "" : ", ") + std::invoke(part, value);
  return text;
}

std::string declaration(const Value& value) { return value.name + ": " + value.type; }

std::string call(std::string_view name, std::span<const Value> operands,
                 std::string_view attributes, std::string_view result) {
  return fmt::format("\"stable_mosaic.{}\"({}) {{{}}} : ({}) -> ({})\n", name,
                     list(operands, &Value::name), attributes, list(operands, &Value::type),
                     result);
}

std::string function(std::span<const Value> arguments, std::string_view body,
                     std::span<const Value> results, std::string_view attributes) {
  return fmt::format("\"stable_mosaic.func.func\"() ({{\n^bb0({}):\n{}{}}}) {{{}}} : () -> ()\n",
                     list(arguments, declaration), body, call("func.return", results, "", ""),
                     attributes);
}

}  // namespace

MosaicWriter::MosaicWriter(const Dims& grid, int parallel_axes)
    : grid_(grid), parallel_axes_(parallel_axes) {
  for (int axis = 0; axis < grid.size(); ++axis) argument({.type = "i32"});
}

Value MosaicWriter::prefetched(int64_t length) {
  ++prefetched_;
  return argument(ref(ElementType::kI32, {length}, "smem"));
}

Value MosaicWriter::in_hbm(ElementType type, const Dims& shape) {
  return argument(ref(type, shape, "any"));
}

Value MosaicWriter::window(ElementType type, const Dims& block, const Dims& axes) {
  window_params_.push_back(
      fmt::format("{{transform_indices = @map{}, window_bounds = array<i64: {}>}}",
                  window_axes_.size(), fmt::join(block, ", ")));
  window_axes_.push_back(axes);
  return argument(ref(type, block, "vmem"));
}

Value MosaicWriter::scratch(ElementType type, const Dims& shape) {
  ++scratch_;
  return argument(ref(type, shape, "vmem"));
}

Value MosaicWriter::dma_semaphore() {
  ++scratch_;
  return argument({.type = "memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>"});
}

Value MosaicWriter::op(std::string_view name, const Values& operands, const Value& like,
                       std::string_view attributes) {
  Value result = fresh(like);
  body_ += result.name + " = " + call(name, operands, attributes, result.type);
  return result;
}

void MosaicWriter::effect(std::string_view name, const Values& operands,
                          std::string_view attributes) {
  body_ += call(name, operands, attributes, "");
}

void MosaicWriter::when(const Value& a, Predicate predicate, const Value& b,
                        const std::function<void()>& body) {
  const Value condition = compare(predicate, a, b);
  body_ += fmt::format("\"stable_mosaic.scf.if\"({}) ({{\n", condition.name);
  body();
  effect("scf.yield", {});
  body_ += "}, {\n";
  effect("scf.yield", {});
  body_ += "}) : (i1) -> ()\n";
}

void MosaicWriter::repeat(int64_t first, int64_t end,
                          const std::function<void(const Value& index)>& body) {
  const Values bounds{integer(first), integer(end), integer(1)};
  const Value index = fresh(bounds[0]);
  body_ += fmt::format("\"stable_mosaic.scf.for\"({}) ({{\n^bb0({}):\n", list(bounds, &Value::name),
                       declaration(index));
  body(index);
  effect("scf.yield", {});
  body_ += "}) : (i32, i32, i32) -> ()\n";
}

Value MosaicWriter::integer(int64_t number) {
  return op("arith.constant", {}, {.type = "i32"}, fmt::format("value = {} : i32", number));
}

Value MosaicWriter::splat(ElementType type, const Dims& shape, double number) {
  const Value like = vector(type, shape);
  const std::string text = fmt::format(fmt::runtime(is_float(type) ? "{:.9e}" : "{:.0f}"), number);
  return op("arith.constant", {}, like, fmt::format("value = dense<{}> : {}", text, like.type));
}

Value MosaicWriter::broadcast(const Value& value, const Dims& shape) {
  return value.shape == shape ? value
                              : op("vector.broadcast", {value}, vector(value.element, shape));
}

Value MosaicWriter::reshape(const Value& value, const Dims& shape) {
  return op("vector.shape_cast", {value}, vector(value.element, shape));
}

Value MosaicWriter::iota(const Dims& shape, int dim) {
  return op("tpu.iota", {}, vector(ElementType::kI32, shape),
            fmt::format("dimensions = array<i32: {}>", dim));
}

Value MosaicWriter::compare(Predicate predicate, const Value& a, const Value& b) {
  const Value like = a.shape.empty() ? Value{.type = "i1", .element = ElementType::kI1}
                                     : vector(ElementType::kI1, a.shape);
  return op(is_float(a.element) ? "arith.cmpf" : "arith.cmpi", {a, b}, like,
            fmt::format("predicate = {} : i64", static_cast<int>(predicate)));
}

Value MosaicWriter::load(const Value& ref) {
  return op("vector.load", origin_of(ref), vector(ref.element, ref.shape));
}

Value MosaicWriter::load_scalar(const Value& ref, int64_t index) {
  return op("memref.load", {ref, integer(index)}, {.type = "i32"});
}

void MosaicWriter::store(const Value& value, const Value& ref) {
  Values operands = origin_of(ref);
  operands.insert(operands.begin(), value);
  effect("vector.store", operands);
}

Value MosaicWriter::vector(ElementType type, const Dims& shape) {
  return {"", fmt::format("vector<{}>", spell(type, shape)), type, shape};
}

Value MosaicWriter::ref(ElementType type, const Dims& shape, std::string_view space) {
  return {"", fmt::format("memref<{}, #tpu.memory_space<{}>>", spell(type, shape), space), type,
          shape};
}

std::string MosaicWriter::finish() const {
  std::vector<std::string> semantics;
  semantics.reserve(grid_.size());
  for (int axis = 0; axis < grid_.size(); ++axis) {
    semantics.push_back(fmt::format("#tpu.dimension_semantics<{}>",
                                    axis < parallel_axes_ ? "parallel" : "arbitrary"));
  }
  std::string attributes = fmt::format(
      "dimension_semantics = [{}], scalar_prefetch = {} : i64, scratch_operands = {} : i64",
      fmt::join(semantics, ", "), prefetched_, scratch_);
  if (!grid_.empty()) {
    attributes += fmt::format(", iteration_bounds = array<i64: {}>, window_params = [{}]",
                              fmt::join(grid_, ", "), fmt::join(window_params_, ", "));
  }
  std::string functions = function(arguments_, body_, {}, attributes);
  for (size_t window = 0; window < window_axes_.size(); ++window) functions += index_map(window);
  return fmt::format(
      "\"builtin.module\"() ({{\n{}}}) {{stable_mosaic.version = {} : i64}} : () -> ()\n",
      functions, kVersion);
}

Value MosaicWriter::fresh(Value like) {
  like.name = fmt::format("%v{}", next_name_++);
  return like;
}

MosaicWriter::Values MosaicWriter::origin_of(const Value& ref) {
  Values operands(1 + ref.shape.size(), integer(0));
  operands[0] = ref;
  return operands;
}

std::string MosaicWriter::index_map(size_t window) const {
  MosaicWriter map(grid_);
  Values indices;
  for (const int64_t axis : window_axes_[window]) {
    indices.push_back(axis < 0 ? map.integer(0) : map.grid_index(static_cast<int>(axis)));
  }
  return function(map.arguments_, map.body_, indices, fmt::format("sym_name = \"map{}\"", window));
}

}  // namespace drypod::megacore
