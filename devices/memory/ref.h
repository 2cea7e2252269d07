#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"
#include "drypod/core/tensor/region.h"
#include "drypod/devices/memory/view.h"

namespace drypod::memory {

// The first slice that took a reference out of bounds.
struct Violation {
  int dim = -1;  // negative if there is none
  int64_t start = 0;
  int64_t stop = 0;
  int64_t extent = 0;
};

// How a reference is out of bounds. Its elements from `before` up to `Ref::valid` still exist, and
// its offset is that of the first of them.
struct Overrun {
  Violation violation;
  std::array<int32_t, kMaxRank> before{};
  bool is_total = false;  // no element exists
};

// What is taken for granted about the accesses through a reference.
struct Assumptions {
  // The kernel's annotations.
  bool no_store = false;
  bool no_dependencies = false;
  // Of a load: only a select uses its value, and Probe::use then says which part.
  bool may_be_masked = false;
  // The load and the store are the two halves of one instruction that adds to memory.
  bool adds = false;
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
  // A split dimension takes its stride only once for several indices. Those are the fields of a
  // stored element, if the type is narrower. If it is wider, they are `folds` places `fold_stride`
  // apart, which a reshape has put into one dimension with the rows.
  int split_dim = -1;
  int phase = 0;           // the field or fold that index 0 names
  int64_t split_step = 1;  // in fields or folds, from one index to the next
  int folds = 1;
  int64_t fold_stride = 0;

  Overrun overrun;
  Assumptions assumed;

  static Ref whole(int32_t buffer, ElementType type, const Dims& shape);

  bool in_bounds() const { return overrun.violation.dim < 0; }
  // Of one that is out of bounds: the elements that exist, if any, and the index of the first.
  std::optional<Ref> existing_part() const;
  Dims existing_start() const;
  // Whether it is an ordinary strided array, so that `view` gives its elements.
  bool is_plain() const { return bit_width(type) == bit_width(stored) && valid == shape; }
  View view(std::byte* base) const { return {base + offset, strides}; }
  // Its size on the hardware.
  int64_t bytes() const { return shape.product() * bit_width(type) / 8; }

  // Keeps `size` indices of `dim`, `step` apart.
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

// Returns the elements: in place if the reference is plain, else gathered densely into `spare`,
// with poison for its padding.
View read(std::byte* base, const Ref& ref, std::byte* spare);
// `value` must not overlap the reference, unless it is the very same elements.
void write(std::byte* base, const Ref& ref, const View& value);

// Whether the reference is well formed and every byte of it lies in a buffer of `size` bytes.
bool fits(const Ref& ref, int64_t size);

}  // namespace drypod::memory
