#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "drypod/core/tensor/region.h"

namespace drypod::checks {

// What a search of a RegionIndex does with the item that it has found.
enum class VisitResult : uint8_t { kKeep, kDrop, kStop };

// Finds the items whose regions may overlap a given one, without a full scan. Not thread-safe.
//
// A strided region is treated as a rectangle, in rows as long as its outermost stride. The column
// blocks of one array then stay apart, although each spans nearly all of its bytes. Rectangles go
// into buckets by row length, and by height and width rounded up to powers of two. A bucket is
// sorted by band of rows and then by first column. Since its rectangles have bounded sizes, those
// that can meet a query start within a known range of bands and columns, which a search of the tree
// finds. The newest few items are kept in a plain list.
template <typename Item>
class RegionIndex {
 public:
  // `region` is not empty.
  void insert(const Region& region, Item item) {
    if (recent_.size() == kMostRecent) {
      for (auto& [bounds, old] : recent_) add_to_bucket(bounds, std::move(old));
      recent_.clear();
    }
    recent_.emplace_back(Bounds(region), std::move(item));
  }

  // Calls `visit(item)`, which returns a VisitResult, for every item that may overlap `region`.
  template <typename Visit>
  void visit_near(const Region& region, const Visit& visit) {
    if (region.empty() || (recent_.empty() && buckets_.empty())) return;
    const Bounds wanted(region);
    for (auto bucket = buckets_.begin(); bucket != buckets_.end();) {
      if (!visit_bucket(bucket->first, bucket->second, wanted, visit)) return;
      bucket = bucket->second.empty() ? buckets_.erase(bucket) : std::next(bucket);
    }
    for (auto entry = recent_.begin(); entry != recent_.end();) {
      const bool is_near = entry->first.first < wanted.end && wanted.first < entry->first.end;
      const VisitResult result = is_near ? visit(entry->second) : VisitResult::kKeep;
      if (result == VisitResult::kStop) return;
      entry = result == VisitResult::kDrop ? recent_.erase(entry) : entry + 1;
    }
  }

 private:
  // Most indices never hold more, and then need no tree.
  static constexpr size_t kMostRecent = 8;
  static constexpr int64_t kOneRow = int64_t{1} << 62;

  struct Bounds {
    int64_t first;
    int64_t end;
    int64_t period = kOneRow;
    int64_t width;  // of what repeats with the period

    explicit Bounds(const Region& region)
        : first(region.offset), end(first + region.run), width(region.run) {
      for (int d = region.counts.size() - 1; d >= 0; --d) {
        width = end - first;
        period = region.strides[d];
        end += (region.counts[d] - 1) * period;
      }
    }
  };
  // Bounds on the rectangles of one bucket; `height` and `width` are powers of two.
  struct Size {
    int64_t period;
    int64_t height;
    int64_t width;

    friend auto operator<=>(const Size&, const Size&) = default;
  };
  // By the band of `height` rows in which a rectangle starts, then by its first column.
  using Bucket = std::multimap<std::pair<int64_t, int64_t>, Item>;

  static int64_t ceil_power(int64_t value) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
  }

  void add_to_bucket(const Bounds& bounds, Item item) {
    const bool wraps = bounds.first % bounds.period + bounds.width > bounds.period;
    const int64_t period = wraps ? kOneRow : bounds.period;
    const int64_t row = bounds.first / period;
    const Size size{period, ceil_power((bounds.end - 1) / period - row + 1),
                    ceil_power(wraps ? bounds.end - bounds.first : bounds.width)};
    buckets_[size].emplace(std::pair(row / size.height, bounds.first % period), std::move(item));
  }

  // Returns false if told to stop.
  template <typename Visit>
  static bool visit_bucket(const Size& size, Bucket& bucket, const Bounds& wanted,
                           const Visit& visit) {
    const int64_t first_row = wanted.first / size.period;
    const int64_t last_row = (wanted.end - 1) / size.period;
    const int64_t column = wanted.first % size.period;
    const int64_t width = first_row == last_row ? wanted.end - wanted.first : wanted.width;
    const bool is_rectangle = first_row == last_row ||
                              (wanted.period % size.period == 0 && column + width <= size.period);
    const int64_t left = is_rectangle ? column - size.width + 1 : 0;
    const int64_t right = is_rectangle ? column + width : size.period;

    const int64_t last_band = last_row / size.height;
    auto entry = bucket.lower_bound({(first_row - size.height + 1) / size.height, left});
    while (entry != bucket.end() && entry->first.first <= last_band) {
      const auto [band, start] = entry->first;
      if (start < left || start >= right) {
        entry = bucket.lower_bound({start < left ? band : band + 1, left});
        continue;
      }
      const VisitResult result = visit(entry->second);
      if (result == VisitResult::kStop) return false;
      entry = result == VisitResult::kDrop ? bucket.erase(entry) : std::next(entry);
    }
    return true;
  }

  std::vector<std::pair<Bounds, Item>> recent_;
  std::map<Size, Bucket> buckets_;
};

}  // namespace drypod::checks
