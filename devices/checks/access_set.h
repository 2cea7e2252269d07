#pragma once

#include <optional>
#include <vector>

#include "drypod/devices/checks/region_index.h"

namespace drypod::checks {

// Regions of one buffer, each with a note of who touched it. Not thread-safe.
template <typename Note>
class AccessSet {
 public:
  struct Entry {
    Region region;
    Note note;
  };

  // Returns the note of this very region, which is `note` if the region is new. It is not empty.
  Note& add(const Region& region, const Note& note) {
    if (Entry* const same =
            find(region, [&](const Entry& entry) { return entry.region == region; })) {
      return same->note;
    }
    index_.insert(region, entries_.size());
    return entries_.emplace_back(Entry{region, note}).note;
  }

  // Some entry that overlaps the region and passes the test, or null.
  template <typename Test>
  Entry* find(const Region& region, const Test& test) {
    Entry* found = nullptr;
    index_.visit_near(region, [&](size_t position) {
      Entry& entry = entries_[position];
      if (test(entry) && overlaps(entry.region, region)) found = &entry;
      return found != nullptr ? VisitResult::kStop : VisitResult::kKeep;
    });
    return found;
  }
  Entry* find(const Region& region) {
    return find(region, [](const Entry& /*entry*/) { return true; });
  }

 private:
  std::vector<Entry> entries_;
  RegionIndex<size_t> index_;
};

}  // namespace drypod::checks
