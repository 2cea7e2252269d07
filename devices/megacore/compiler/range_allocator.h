#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace drypod::megacore {

// A first-fit allocator for ranges whose lifetimes are known. `now` must not fall from call to
// call.
class RangeAllocator {
 public:
  // Returns the offset of `size` units that are taken from `now` through `until`.
  int64_t take(int64_t size, int32_t now, int32_t until) {
    std::erase_if(taken_, [&](const Range& range) { return range.until < now; });
    int64_t offset = 0;
    auto next = taken_.begin();
    for (; next != taken_.end() && next->offset < offset + size; ++next) offset = next->end;
    taken_.insert(next, {offset, offset + size, until});
    extent_ = std::max(extent_, offset + size);
    return offset;
  }

  int64_t extent() const { return extent_; }

 private:
  struct Range {
    int64_t offset;
    int64_t end;
    int32_t until;
  };

  std::vector<Range> taken_;  // by offset
  int64_t extent_ = 0;
};

}  // namespace drypod::megacore
