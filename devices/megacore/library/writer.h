#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"

namespace drypod::megacore {

// Writes a Mosaic kernel as text. Its arguments are declared in order: grid indices, prefetched
// scalars, operands, results, scratch.
class MosaicWriter {
 public:
  struct Value {
    std::string name;
    std::string type;
    ElementType element = ElementType::kI32;
    Dims shape;
  };
  using Values = std::vector<Value>;

  // Blocks along the first `parallel_axes` may go to either core.
  explicit MosaicWriter(const Dims& grid = {}, int parallel_axes = 0);

  const Value& grid_index(int axis) const { return arguments_[axis]; }
  Value prefetched(int64_t length);
  Value in_hbm(ElementType type, const Dims& shape);
  // `axes` gives the grid axis that moves it along each dimension, or -1.
  Value window(ElementType type, const Dims& block, const Dims& axes);
  Value scratch(ElementType type, const Dims& shape);
  Value dma_semaphore();

  // `attributes` are as they stand between the braces.
  Value op(std::string_view name, const Values& operands, const Value& like,
           std::string_view attributes = "");
  void effect(std::string_view name, const Values& operands, std::string_view attributes = "");
  // As `arith.cmpi` and `arith.cmpf` number them.
  enum Predicate : uint8_t { kEqual = 0, kUnequal = 1, kLess = 2, kFloatUnequal = 13 };
  // Writes an `scf.if` on the comparison of two scalars.
  void when(const Value& a, Predicate predicate, const Value& b, const std::function<void()>& body);
  void repeat(int64_t first, int64_t end, const std::function<void(const Value& index)>& body);

  Value integer(int64_t number);
  Value splat(ElementType type, const Dims& shape, double number);
  Value broadcast(const Value& value, const Dims& shape);
  Value reshape(const Value& value, const Dims& shape);
  Value iota(const Dims& shape, int dim);
  Value compare(Predicate predicate, const Value& a, const Value& b);
  Value load(const Value& ref);
  Value load_scalar(const Value& ref, int64_t index);
  void store(const Value& value, const Value& ref);

  static Value vector(ElementType type, const Dims& shape);
  static Value ref(ElementType type, const Dims& shape, std::string_view space);

  std::string finish() const;

 private:
  Value fresh(Value like);
  Value argument(const Value& like) { return arguments_.emplace_back(fresh(like)); }
  Values origin_of(const Value& ref);
  std::string index_map(size_t window) const;

  Dims grid_;
  int parallel_axes_;
  Values arguments_;
  int prefetched_ = 0;
  int scratch_ = 0;
  std::vector<std::string> window_params_;
  std::vector<Dims> window_axes_;
  std::string body_;
  int next_name_ = 0;
};

}  // namespace drypod::megacore
