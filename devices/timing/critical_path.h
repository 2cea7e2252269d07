#pragma once

#include <cstdint>
#include <vector>

#include "drypod/devices/timing/stats.h"

namespace drypod::timing {

// Tracks, for each processor, the waits on the longest chain of causes that leads to where it is.
//
// A path is a linked list from its last wait backwards, and paths share their beginnings, so
// extending one takes constant time. The path of the chip that ends last is the critical path.
class CriticalPaths {
 public:
  using Path = int32_t;  // its last wait
  static constexpr Path kEmpty = -1;

  // A processor at a moment.
  struct Point {
    Path path = kEmpty;
    Time time = 0;
  };

  // Returns the path after a wait that ends `now`. If its cause came after it began, the path goes
  // through the processor that was late, and this wait is charged only the time since the cause.
  Path after_wait(Point began, Point cause, LabelId label, Time now) {
    const Point& later = cause.time > began.time ? cause : began;
    if (later.time == now) return later.path;
    waits_.push_back({later.path, label, now - later.time});
    return static_cast<Path>(waits_.size()) - 1;
  }

  void charge(Path path, Stats& stats) const {
    for (; path != kEmpty; path = waits_[path].before) {
      Stats::CriticalWait& total = stats.critical_waits[waits_[path].label];
      ++total.count;
      total.time += waits_[path].time;
    }
  }

 private:
  struct Link {
    Path before;
    LabelId label;
    Time time;
  };

  std::vector<Link> waits_;
};

}  // namespace drypod::timing
