#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "drypod/core/tensor/region.h"

namespace drypod::checks {

// What a search of a RegionIndex does with the item that it has found.
enum class Then : uint8_t { kKeep, kDrop, kStop };

// Items by where their regions lie, so that neighbours are found without a full scan.
//
// A strided region is filed as a rectangle, in rows as long as its outermost stride. The column
// blocks of one array then stay apart, although each spans nearly all of it.
template <typename Item>
class RegionIndex {
 public:
  // `region` is not empty.
  void insert(const Region& region, Item item) {
    if (recent_.size() == kMostRecent) {
      for (const auto& [outline, old] : recent_) shelve(outline, old);
      recent_.clear();
    }
    recent_.emplace_back(Outline(region), item);
  }

  // Calls `visit(item)`, which returns a Then, for every item that may overlap `region`.
  template <typename Visit>
  void visit_near(const Region& region, const Visit& visit) {
    if (region.empty() || (recent_.empty() && shelves_.empty())) return;
    const Outline wanted(region);
    for (auto shelf = shelves_.begin(); shelf != shelves_.end();) {
      if (!visit_shelf(shelf->first, shelf->second, wanted, visit)) return;
      shelf = shelf->second.empty() ? shelves_.erase(shelf) : std::next(shelf);
    }
    for (auto entry = recent_.begin(); entry != recent_.end();) {
      const bool is_near = entry->first.first < wanted.end && wanted.first < entry->first.end;
      const Then then = is_near ? visit(entry->second) : Then::kKeep;
      if (then == Then::kStop) return;
      entry = then == Then::kDrop ? recent_.erase(entry) : entry + 1;
    }
  }

 private:
  // Most indices never hold more, and then need no tree.
  static constexpr size_t kMostRecent = 8;
  static constexpr int64_t kOneRow = int64_t{1} << 62;

  struct Outline {
    int64_t first;
    int64_t end;
    int64_t period = kOneRow;
    int64_t width;  // of what repeats with the period

    explicit Outline(const Region& region)
        : first(region.offset), end(first + region.run), width(region.run) {
      for (int d = region.counts.size() - 1; d >= 0; --d) {
        width = end - first;
        period = region.strides[d];
        end += (region.counts[d] - 1) * period;
      }
    }
  };
  // Bounds on the rectangles of one shelf; `height` and `width` are powers of two.
  struct Size {
    int64_t period;
    int64_t height;
    int64_t width;

    friend auto operator<=>(const Size&, const Size&) = default;
  };
  // By the band of `height` rows in which a rectangle starts, then by its first column.
  using Shelf = std::multimap<std::pair<int64_t, int64_t>, Item>;

  static int64_t ceil_power(int64_t value) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
  }

  void shelve(const Outline& outline, Item item) {
    const bool wraps = outline.first % outline.period + outline.width > outline.period;
    const int64_t period = wraps ? kOneRow : outline.period;
    const int64_t row = outline.first / period;
    const Size size{period, ceil_power((outline.end - 1) / period - row + 1),
                    ceil_power(wraps ? outline.end - outline.first : outline.width)};
    shelves_[size].emplace(std::pair(row / size.height, outline.first % period), item);
  }

  // Returns false if told to stop.
  template <typename Visit>
  static bool visit_shelf(const Size& size, Shelf& shelf, const Outline& wanted,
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
    auto entry = shelf.lower_bound({(first_row - size.height + 1) / size.height, left});
    while (entry != shelf.end() && entry->first.first <= last_band) {
      const auto [band, start] = entry->first;
      if (start < left || start >= right) {
        entry = shelf.lower_bound({start < left ? band : band + 1, left});
        continue;
      }
      const Then then = visit(entry->second);
      if (then == Then::kStop) return false;
      entry = then == Then::kDrop ? shelf.erase(entry) : std::next(entry);
    }
    return true;
  }

  std::vector<std::pair<Outline, Item>> recent_;
  std::map<Size, Shelf> shelves_;
};

}  // namespace drypod::checks
