#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace drypod::history {

// Counts the instructions that one stream reaches at each site. A wait that is tried again counts
// once, so the counts are the same in every run that takes the same path. Not thread-safe.
class VisitCounter {
 public:
  void reach(size_t pc, uint32_t site) {
    if (std::exchange(pc_, pc) == pc) return;
    if (site >= visits_.size()) visits_.resize(site + 1);
    ++visits_[site];
  }

  uint64_t at(uint32_t site) const { return site < visits_.size() ? visits_[site] : 0; }

 private:
  size_t pc_ = SIZE_MAX;
  std::vector<uint64_t> visits_;
};

}  // namespace drypod::history
