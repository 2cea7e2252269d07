#include "drypod/core/tensor/region.h"

#include <algorithm>

namespace drypod {
namespace {

// What is left of a region once its dimensions before `level` are fixed.
struct Subregion {
  const Region* region;
  int level;
  int64_t offset;

  bool is_run() const { return level == region->counts.size(); }
  int64_t count() const { return region->counts[level]; }
  int64_t stride() const { return is_run() ? 0 : region->strides[level]; }
  Subregion child(int64_t i) const { return {region, level + 1, offset + i * stride()}; }

  int64_t end() const {
    int64_t last = offset + region->run;
    for (int d = level; d < region->counts.size(); ++d) {
      last += (region->counts[d] - 1) * region->strides[d];
    }
    return last;
  }
};

Subregion whole(const Region& region) { return {&region, 0, region.offset}; }

int64_t floor_div(int64_t a, int64_t b) { return a >= 0 ? a / b : -((b - 1 - a) / b); }

// Splits the side with the larger stride into its children, and recurses into those whose extent
// meets the other side's. Children are evenly spaced, so their range is found by division. It ends
// when the extents are disjoint, or when both sides are single runs.
bool subregions_overlap(const Subregion& a, const Subregion& b) {
  if (a.offset >= b.end() || b.offset >= a.end()) return false;
  if (a.is_run() && b.is_run()) return true;
  if (a.stride() < b.stride()) return subregions_overlap(b, a);

  // With equal strides, child i of `a` meets child j of `b` just when child i - j meets child 0. So
  // only the differences are tried.
  const bool in_step = a.stride() == b.stride();
  const Subregion other = in_step ? b.child(0) : b;
  const int64_t lowest = in_step ? 1 - b.count() : 0;
  const int64_t first =
      std::max(lowest, floor_div(other.offset - a.child(0).end(), a.stride()) + 1);
  const int64_t last = std::min(a.count() - 1, floor_div(other.end() - 1 - a.offset, a.stride()));
  for (int64_t i = first; i <= last; ++i) {
    if (subregions_overlap(a.child(i), other)) return true;
  }
  return false;
}

bool subregion_covers(const Subregion& outer, const Subregion& inner) {
  if (inner.offset < outer.offset || inner.end() > outer.end()) return false;
  if (outer.is_run()) return true;
  const Subregion first = outer.child((inner.offset - outer.offset) / outer.stride());
  return subregion_covers(first, inner.stride() == outer.stride() ? inner.child(0) : inner);
}

// Lengthens the run or a dimension, if `next` is the same in all else and starts where it ends.
bool extend(Region& region, const Region& next) {
  if (region.strides != next.strides) return false;
  const int64_t gap = next.offset - region.offset;
  Dims shape = region.counts;
  int64_t run = region.run;
  if (gap == run && shape == next.counts) {
    run += next.run;
  } else {
    int d = 0;
    while (d < shape.size() && gap != shape[d] * region.strides[d]) ++d;
    if (d == shape.size() || run != next.run) return false;
    shape[d] = next.counts[d];
    if (shape != next.counts) return false;
    shape[d] += region.counts[d];
  }
  int64_t span = run;
  for (int d = shape.size() - 1; d >= 0; --d) {
    if (span > region.strides[d]) return false;
    span += (shape[d] - 1) * region.strides[d];
  }
  region = Region::of(region.offset, shape, region.strides, run);
  return true;
}

}  // namespace

Region Region::of(int64_t offset, const Dims& shape, const Dims& strides, int64_t element_bytes) {
  Region region{.offset = offset, .run = element_bytes};
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 0) return {};
    if (shape[d] == 1 || strides[d] == 0) continue;
    if (!region.counts.empty() && region.strides.back() == shape[d] * strides[d]) {
      region.counts.back() *= shape[d];
      region.strides.back() = strides[d];
    } else {
      region.counts.push_back(shape[d]);
      region.strides.push_back(strides[d]);
    }
  }
  if (!region.counts.empty() && region.strides.back() == region.run) {
    region.run *= region.counts.back();
    region.counts.pop_back();
    region.strides.pop_back();
  }
  return region;
}

int64_t Region::end() const { return whole(*this).end(); }

bool is_well_formed(const Region& region) {
  constexpr int64_t kFar = int64_t{1} << 56;
  const auto is_near = [](int64_t value) { return value >= 0 && value < kFar; };
  if (!is_near(region.offset) || !is_near(region.run) ||
      region.counts.size() != region.strides.size()) {
    return false;
  }
  int64_t span = region.run;
  for (int d = region.counts.size() - 1; d >= 0; --d) {
    const int64_t stride = region.strides[d];
    if (span == 0 || stride < span || region.counts[d] < 1 || region.counts[d] > kFar / stride) {
      return false;
    }
    span += (region.counts[d] - 1) * stride;
  }
  return true;
}

bool overlaps(const Region& a, const Region& b) {
  return !a.empty() && !b.empty() && subregions_overlap(whole(a), whole(b));
}

bool covers(const Region& outer, const Region& inner) {
  return inner.empty() || subregion_covers(whole(outer), whole(inner));
}

bool absorb(Region& region, const Region& next) {
  return covers(region, next) || extend(region, next);
}

}  // namespace drypod
