#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"

// A Mosaic module as plain data, so that only the importer needs MLIR.
namespace drypod::megacore::mosaic {

inline constexpr int64_t kDynamic = INT64_MIN;

enum class Space : uint8_t { kHbm, kVmem, kSharedVmem, kSmem, kSemaphores };

// Takes the name of a `#tpu.core_type`.
std::optional<CoreKind> core_kind_named(std::string_view name);

struct Type {
  enum class Kind : uint8_t { kScalar, kVector, kRef };

  Kind kind = Kind::kScalar;
  ElementType element = ElementType::kI32;  // also of `index` and of semaphores
  Dims shape;
  Space space = Space::kHbm;
  bool counts_bytes = false;      // of DMA semaphores
  std::optional<CoreKind> owner;  // of the memory, where that is not the kind of core that runs
  std::string unsupported;        // the type's spelling, if it is beyond the fields above

  bool is_scalar() const { return kind == Kind::kScalar; }
  bool is_vector() const { return kind == Kind::kVector; }
  bool is_ref() const { return kind == Kind::kRef; }
  int element_bytes() const { return storage_bytes(element); }
  int64_t bytes() const { return shape.product() * element_bytes(); }
  bool is_static() const { return std::ranges::count(shape, kDynamic) == 0; }
  Type with_element(ElementType other) const { return {kind, other, shape}; }
};

struct Attribute;

// The getters throw InputError if the attribute is missing.
struct Attributes {
  std::map<std::string, Attribute, std::less<>> entries;

  bool has(std::string_view name) const;
  const Attribute& at(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  Dims dims(std::string_view name) const;
  // These have defaults for a missing attribute.
  int64_t integer_or(std::string_view name, int64_t otherwise) const;
  std::string_view keyword_or(std::string_view name, std::string_view otherwise) const;
  bool flag(std::string_view name) const { return integer_or(name, 0) != 0; }
  void set(const std::string& name, std::vector<int64_t> integers);
};

struct Attribute {
  std::string text;               // a string or symbol; else a type or dialect attribute, spelt out
  std::vector<int64_t> integers;  // one integer or boolean, or an array of them
  std::vector<std::byte> elements;  // a constant, as emulated memory holds it; just one if a splat
  std::vector<Attribute> items;
  Attributes fields;

  // The "add" of `#vector.kind<add>`.
  std::string_view keyword() const;
  // The bracketed lists of a dialect attribute such as `#tpu.element_window<[0, 1], [2, 0]>`.
  std::vector<std::vector<int64_t>> lists() const;
};

using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

struct Op;

struct Block {
  std::vector<ValueId> arguments;
  std::vector<Op> ops;
};

struct Op {
  std::string name;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  Attributes attributes;
  std::vector<Block> regions;  // Mosaic's have one block at most
  uint32_t site = 0;

  // The operand of a group of `operandSegmentSizes` that holds one at most, or kNoValue.
  ValueId optional_operand(size_t index) const;
};

struct Module {
  int version = 0;
  Attributes attributes;
  std::vector<Op> functions;
  std::vector<Type> types;   // by value
  std::vector<Stack> sites;  // site 0 is empty, for ops with no location
};

// Calls `visit` for each op of the block, and then for those nested in it.
template <typename AnyBlock, typename Visit>
void walk(AnyBlock& block, const Visit& visit) {
  for (auto& op : block.ops) {
    visit(op);
    for (auto& region : op.regions) walk(region, visit);
  }
}

}  // namespace drypod::megacore::mosaic
