#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"
#include "drypod/core/tensor/region.h"
#include "drypod/devices/memory/view.h"

namespace drypod::memory {

// Why a reference is out of bounds. That is a fault only when it is accessed.
struct Violation {
  int dim = -1;  // negative if there is none
  int64_t start = 0;
  int64_t stop = 0;
  int64_t extent = 0;
};

// A strided part of a row-major buffer, perhaps seen as another element type.
//
// A TPU packs narrow types along the second-to-last dimension, so a wider element is made of
// consecutive stored rows, lowest bits first, and a narrower one is a field of a stored element.
struct Ref {
  int32_t buffer = 0;
  ElementType type = ElementType::kF32;
  ElementType stored = ElementType::kF32;
  int64_t offset = 0;  // in bytes
  Dims shape;
  Dims strides;  // in bytes
  // The leading part that exists. The rest is tile padding: undefined, and not written.
  Dims valid;

  int64_t piece_stride = 0;  // wider: between the stored rows of one element
  int split_dim = -1;        // narrower: the dimension whose indices share stored rows, or -1
  int phase = 0;             // narrower: the field that index 0 names

  Violation violation;

  static Ref whole(int32_t buffer, ElementType type, const Dims& shape);

  bool in_bounds() const { return violation.dim < 0; }
  // Whether it is an ordinary strided array, so that `view` gives its elements.
  bool is_plain() const { return bit_width(type) == bit_width(stored) && valid == shape; }
  View view(std::byte* base) const { return {base + offset, strides}; }
  // Its size on the hardware.
  int64_t bytes() const { return shape.product() * bit_width(type) / 8; }

  // Keeps `size` indices of `dim`, `step` apart. A step needs a dimension that is not split.
  void slice(int dim, int64_t start, int64_t size, int64_t step = 1);
  // As `slice`, but the slice may end in the padding of the array's last tile.
  void slice_tiles(int dim, int64_t start, int64_t size);
  // Drops a dimension of size one.
  void squeeze(int dim);
  // These return false, and change nothing, if a reference cannot express the result.
  [[nodiscard]] bool reshape(const Dims& new_shape);
  [[nodiscard]] bool bitcast(ElementType new_type);
};

// One field of some of a reference's elements, which lies in memory as a plain strided array.
struct Plane {
  Dims shape;
  int64_t offset;
  Dims strides;
  int bits;
  int memory_shift;
  int value_shift;
  // Which elements: along `dim`, every `step`th from `first`. All, if `dim` is negative.
  int dim = -1;
  int64_t first = 0;
  int64_t step = 1;

  int bytes() const { return (bits + 7) / 8; }
  int64_t first_byte() const { return offset + memory_shift / 8; }
  Region region() const { return Region::of(first_byte(), shape, strides, bytes()); }
  // The plane's elements within an array of the reference's shape.
  View elements_of(View whole) const;
};

// A reference's valid part is the union of its planes. Nearly all have just one.
int plane_count(const Ref& ref);
Plane plane_of(const Ref& ref, int index);

// Returns the elements: in place if the reference is plain, else gathered densely into `spare`.
View read(std::byte* base, const Ref& ref, std::byte* spare);
// `value` must not overlap the reference, unless it is the very same elements.
void write(std::byte* base, const Ref& ref, const View& value);

// Whether the reference is well formed and every byte of it lies in a buffer of `size` bytes.
bool fits(const Ref& ref, int64_t size);

}  // namespace drypod::memory
