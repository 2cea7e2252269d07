#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/checks/inputs.h"

namespace drypod::checks {

// Gathers races, counts the repeats of each pair of sites, and words them as findings. Not
// thread-safe.
class RaceList {
 public:
  // What is known of the order of two accesses: nothing, or that they are ordered provided that
  // remote DMAs finish in order.
  enum class KnownOrder : uint8_t { kNone, kOnlyIfInOrder };

  void add(const Access& earlier, const Access& later, KnownOrder order);
  // `issuer` signals another chip, or starts a DMA to it, before that is known to be in the kernel.
  void add_early(CoreId issuer, const Event& event);

  // Whether adding the same would only count a repeat.
  bool has(const Access& earlier, const Access& later, KnownOrder order) const;
  bool has_early(const Event& event) const { return early_.contains(event.site); }

  std::vector<Finding> findings(const Symbols& symbols) const;

 private:
  struct Pair {
    Access earlier;
    Access later;
    int64_t count;
  };
  struct Early {
    CoreId issuer;
    Event event;
    int64_t count;
  };

  // Two sites, a buffer, and whether both are writes, by different cores of one chip.
  using Key = std::tuple<uint32_t, uint32_t, int32_t, bool, KnownOrder>;

  static Key key_of(const Access& earlier, const Access& later, KnownOrder order);

  std::map<Key, Pair> pairs_;
  std::map<uint32_t, Early> early_;
};

}  // namespace drypod::checks
