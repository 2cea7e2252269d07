#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/payload.h"
#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"

namespace drypod {

inline constexpr int64_t kMostElements = int64_t{1} << 46;

// Unlike a kernel's arrays, a program's tensors know the sign of their integers.
struct DataType {
  // "f32", "u8", "bool", or NumPy's "float32"; in any case. Throws InputError.
  static DataType parse(std::string_view name);
  std::string name() const;

  ElementType element = ElementType::kF32;
  bool is_unsigned = false;

  friend bool operator==(const DataType&, const DataType&) = default;
};

struct TensorType {
  // "f32[8,128]"
  std::string name() const;
  // Row-major, with each element in `storage_bytes`.
  int64_t bytes() const { return shape.product() * storage_bytes(data.element); }

  DataType data;
  Dims shape;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

// Throws InputError if it has more than kMostElements, counting an empty dimension as one.
void require_sane(const Dims& shape);

// A type in which dimensions may have names for sizes: "bf16[batch, 256]".
struct TypePattern {
  // Throws InputError.
  static TypePattern parse(std::string_view text);
  std::string name() const;

  TensorType type;                 // with 0 for each named size
  std::vector<std::string> names;  // by dimension; empty where it has none
};

struct Tensor {
  TensorType type;
  Payload data;  // `type.bytes()` long
};

}  // namespace drypod
