#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstdint>

#include "drypod/core/tensor/region.h"

namespace drypod::memory {

// A set of a buffer's bytes. It is a bitmap whose granule shrinks only as far as the regions given
// to it require, so a large buffer that is filled in a few pieces costs a few bits. Not
// thread-safe.
class ByteSet {
 public:
  explicit ByteSet(int64_t size) : size_(size) { reset(false); }

  bool empty() const { return members_ == 0; }
  bool full() const { return members_ == granules_; }

  // Makes every byte a member, or none.
  void reset(bool member);
  void assign(const Region& region, bool member);

  // Whether some byte of `region` is, or is not, a member.
  bool has_any(const Region& region, bool member) const;

  // Calls `visit(first, end)` for each maximal range of members, or others, in [first, end).
  template <typename Visit>
  void for_each_range(int64_t first, int64_t end, bool member, const Visit& visit) const {
    const int64_t limit = (end + granule_ - 1) / granule_;
    for (int64_t bit = find(first / granule_, limit, member); bit < limit;) {
      const int64_t stop = find(bit, limit, !member);
      visit(std::max(first, bit * granule_), std::min(end, stop * granule_));
      bit = find(stop, limit, member);
    }
  }

 private:
  using Words = boost::container::small_vector<uint64_t, 1>;

  // The first bit in [first, limit) that equals `member`, or else `limit`.
  int64_t find(int64_t first, int64_t limit, bool member) const;
  void assign_bits(int64_t first, int64_t end, bool member);
  void refine_for(const Region& region);

  int64_t size_;
  int64_t granule_ = 1;
  int64_t granules_ = 0;
  int64_t members_ = 0;  // in granules
  Words words_;
  Words spare_words_;  // kept so that refining seldom allocates
};

}  // namespace drypod::memory
