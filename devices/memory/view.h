#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "drypod/core/tensor/dims.h"
#include "drypod/devices/simd/kernels.h"

namespace drypod::memory {

// Where an array's elements are; the caller knows its shape. It owns nothing. A stride of 0
// broadcasts.
struct View {
  std::byte* data = nullptr;
  Dims strides;  // in bytes

  static View dense(void* data, const Dims& shape, int element_bytes) {
    return {static_cast<std::byte*>(data), dense_strides(shape, element_bytes)};
  }
  // A dense array that is broadcast along its dimensions of size one.
  static View spread(std::byte* data, const Dims& shape, int element_bytes) {
    View view = dense(data, shape, element_bytes);
    for (int d = 0; d < shape.size(); ++d) {
      if (shape[d] == 1) view.strides[d] = 0;
    }
    return view;
  }
  // The same array, starting at `index` along `dim`.
  View from(int dim, int64_t index) const { return {data + index * strides[dim], strides}; }
};

struct Operand {
  const View* view;
  int element_bytes;
};
inline constexpr int kMostSources = 3;

// Applies `kernel` to every element, in as few two-dimensional blocks as the strides allow.
void map(simd::Kernel kernel, const Dims& shape, Operand target, std::span<const Operand> sources);

// `target` and `source` may be the very same elements, but must not otherwise overlap.
void copy(const Dims& shape, int element_bytes, const View& target, const View& source);

// Copies to `target` in row-major order, and returns the copy.
inline View copy_dense(const Dims& shape, int element_bytes, void* target, const View& source) {
  const View dense = View::dense(target, shape, element_bytes);
  copy(shape, element_bytes, dense, source);
  return dense;
}

// The elements as row-major 32-bit lanes: f32 for floats, and i32 for integers.
std::vector<uint32_t> widen(const Dims& shape, ElementType type, const View& source,
                            bool is_signed);

// A bit field of each element of an array.
struct Field {
  View view;
  int shift;  // the field's lowest bit, counted from the element's start
};

// Copies fields of `bits` bits: whole bytes, or a part of one byte.
void copy_field(const Dims& shape, int bits, const Field& target, const Field& source);

// The same, for 1 or 2 bytes of 32-bit words, by whole vectors. These touch the words' other bytes.
void insert_field(const Dims& shape, int bytes, const Field& target, const View& source);
void extract_field(const Dims& shape, int bytes, const View& target, const Field& source);

bool is_dense(const Dims& shape, int element_bytes, const View& view);
bool same_elements(const Dims& shape, const View& a, const View& b);

// Whether the address ranges that the two span intersect.
bool may_overlap(const Dims& shape, Operand a, Operand b);

// The strides that show the same elements, in row-major order, under another shape; if any do.
std::optional<Dims> reshaped_strides(const Dims& shape, const Dims& strides, const Dims& new_shape);

}  // namespace drypod::memory
