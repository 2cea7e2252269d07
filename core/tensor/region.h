#pragma once

#include <cstdint>

#include "drypod/core/tensor/dims.h"

namespace drypod {

// An exact set of bytes in a buffer: runs of one length, repeated along nested strides.
struct Region {
  int64_t offset = 0;
  int64_t run = 0;
  Dims counts;   // outermost first; each above 1
  Dims strides;  // each above the span of what it repeats

  // The bytes of a strided array whose elements do not overlap, with dimensions in falling order
  // of stride.
  static Region of(int64_t offset, const Dims& shape, const Dims& strides, int64_t element_bytes);

  bool empty() const { return run == 0; }
  // One past the last byte.
  int64_t end() const;

  // Calls `visit(offset)` for the start of each run.
  template <typename Visit>
  void for_each_run(const Visit& visit) const {
    if (empty()) return;
    if (counts.empty()) return visit(offset);
    Dims outer = counts;
    outer.pop_back();
    for_each_index(outer, [&](const Dims& index) {
      const int64_t first = offset + dot(index, strides);
      for (int64_t i = 0; i < counts.back(); ++i) visit(first + i * strides.back());
    });
  }

  friend bool operator==(const Region&, const Region&) = default;
};

// Whether the fields obey the rules above, and `end` cannot overflow.
bool is_well_formed(const Region& region);

// Whether the two share a byte. Exact, so interleaved slices do not overlap.
bool overlaps(const Region& a, const Region& b);

// True only if every byte of `inner` is in `outer`. May miss when their strides differ.
bool covers(const Region& outer, const Region& inner);

// Grows `region` by `next` and returns true, if it can tell that their union is a region.
bool absorb(Region& region, const Region& next);

}  // namespace drypod
