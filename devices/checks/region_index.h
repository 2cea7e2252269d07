#pragma once

#include <bit>
#include <cstdint>
#include <map>

#include "core/region.h"

namespace drypod::checks {

// Items by the range of bytes that they span, so that neighbours are found without a full scan.
template <typename Item>
class RegionIndex {
 public:
  void insert(const Region& region, Item item) {
    const auto span = static_cast<uint64_t>(region.end() - region.offset);
    by_span_[static_cast<int64_t>(std::bit_ceil(span))].emplace(region.offset, item);
  }

  // Calls `keep(item)` for every item that may overlap `region`, and drops it on false.
  template <typename Keep>
  void filter_near(const Region& region, const Keep& keep) {
    const int64_t end = region.end();
    for (auto& [longest, items] : by_span_) {
      auto entry = items.upper_bound(region.offset - longest);
      while (entry != items.end() && entry->first < end) {
        entry = keep(entry->second) ? std::next(entry) : items.erase(entry);
      }
    }
  }

 private:
  // By span, rounded up to a power of two, then by first byte.
  std::map<int64_t, std::multimap<int64_t, Item>> by_span_;
};

}  // namespace drypod::checks
