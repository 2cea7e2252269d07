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
  // Why a race is only a warning.
  enum class Mitigation : uint8_t {
    kNone,
    kOnlyIfInOrder,  // the accesses are ordered, provided that remote DMAs finish in order
    kSameBytes,      // the writes take the same bytes from one source
    kAlike,          // the writers are cores that do all the same work
    kMaskedAway,     // nothing uses what the read gives
    kSlicedOff,      // the writes are to a part of a result that the caller drops
  };

  // How the accesses come: as their own core makes them, or from the logs afterwards.
  enum class Source : uint8_t { kCore, kLogs };

  explicit RaceList(Source source = Source::kCore) : source_(source) {}

  void add(const Access& earlier, const Access& later, Mitigation mitigation);
  // `issuer` signals another chip, or starts a DMA to it, before that is known to be in the kernel.
  void add_early(CoreId issuer, const Event& event);

  // Whether adding the same would only count a repeat.
  bool has(const Access& earlier, const Access& later, Mitigation mitigation) const;
  bool has_early(const Event& event) const { return early_.contains(event.site); }

  std::vector<Finding> findings(const Symbols& symbols) const;

 private:
  struct Pair {
    Access earlier;
    Access later;
    int64_t count;
    int64_t found_at;  // as `Witness::now`
  };
  struct Early {
    CoreId issuer;
    Event event;
    int64_t count;
  };

  // Two sites and a buffer.
  using Key = std::tuple<uint32_t, uint32_t, int32_t, Mitigation>;

  static Key key_of(const Access& earlier, const Access& later, Mitigation mitigation);

  Source source_;
  std::map<Key, Pair> pairs_;
  std::map<uint32_t, Early> early_;
};

inline bool write_same_bytes(const Access& a, const Access& b) {
  return a.copy_key != 0 && a.copy_key == b.copy_key;
}

inline bool commute(const Access& a, const Access& b) { return a.is_atomic && b.is_atomic; }

// Makes a race a warning, because nothing uses what its read gives.
void mark_masked_away(Finding& race);

// A transfer is not known to be over when the memory of its buffer is released.
Finding describe_overstay(const Access& transfer, const Access& release, const Symbols& symbols);

}  // namespace drypod::checks
