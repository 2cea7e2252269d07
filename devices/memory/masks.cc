#include "drypod/devices/memory/masks.h"

#include <cstring>

namespace drypod::memory {
namespace {

// Calls `visit(offset, first, count)` for each run of the plane's elements that is adjacent both
// in memory and in the reference's mask: at byte `offset`, and from the mask's `first` entry.
template <typename Visit>
void for_each_row(const Ref& ref, const Plane& plane, const Visit& visit) {
  Dims mask_strides = dense_strides(ref.shape, 1);
  int64_t mask_start = 0;
  if (plane.dim >= 0) {
    mask_start = plane.first * mask_strides[plane.dim];
    mask_strides[plane.dim] *= plane.step;
  }
  Dims rows = plane.shape;
  int64_t count = 1;
  while (!rows.empty() && plane.strides[rows.size() - 1] == count * plane.bytes() &&
         mask_strides[rows.size() - 1] == count) {
    count *= rows.back();
    rows.pop_back();
  }
  if (count == 0) return;
  for_each_index(rows, [&](const Dims& index) {
    visit(plane.first_byte() + dot(index, plane.strides), mask_start + dot(index, mask_strides),
          count);
  });
}

// The first element that has `cause`, or that lacks it. It skips eight at a time.
const uint8_t* find_element(const uint8_t* next, const uint8_t* end, Cause cause, bool has) {
  const uint64_t each = uint64_t{0x0101'0101'0101'0101} * cause;
  for (uint64_t word = 0; next + sizeof word <= end; next += sizeof word) {
    std::memcpy(&word, next, sizeof word);
    if ((word & each) != (has ? 0 : each)) break;
  }
  while (next != end && ((*next & cause) != 0) != has) ++next;
  return next;
}

}  // namespace

std::optional<ByteRange> mark_elements(const Ref& ref, const ByteSet& bytes, bool member,
                                       Cause cause, std::vector<uint8_t>& mask) {
  std::optional<ByteRange> found;
  for (int i = 0; i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    if (!bytes.has_any(plane.region(), member)) continue;
    mask.resize(ref.shape.product());
    const int size = plane.bytes();
    for_each_row(ref, plane, [&](int64_t offset, int64_t mask_first, int64_t count) {
      bytes.for_each_range(offset, offset + count * size, member, [&](int64_t first, int64_t end) {
        if (!found) found = {first, end};
        uint8_t* const row = mask.data() + mask_first;
        const int64_t stop = (end - offset + size - 1) / size;
        for (int64_t element = (first - offset) / size; element < stop; ++element) {
          row[element] |= cause;
        }
      });
    });
  }
  return found;
}

void mark_bytes(const Ref& ref, const std::vector<uint8_t>& mask, Cause cause, ByteSet& bytes) {
  for (int i = 0; i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    const int size = plane.bytes();
    for_each_row(ref, plane, [&](int64_t offset, int64_t mask_first, int64_t count) {
      const uint8_t* const row = mask.data() + mask_first;
      const uint8_t* const row_end = row + count;
      for (const uint8_t* first = find_element(row, row_end, cause, true); first != row_end;) {
        const uint8_t* const end = find_element(first, row_end, cause, false);
        bytes.assign({.offset = offset + (first - row) * size, .run = (end - first) * size}, true);
        first = find_element(end, row_end, cause, true);
      }
    });
  }
}

}  // namespace drypod::memory
