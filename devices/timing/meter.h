#pragma once

#include <cstddef>
#include <vector>

#include "drypod/devices/timing/virtual_time.h"

namespace drypod::timing {

// Records the mean of a quantity in consecutive intervals of one length. When there would be too
// many, it doubles the length and merges them in pairs, which keeps the integral.
class Meter {
 public:
  struct Sample {
    Time start;
    double value;  // holds until the next sample
  };

  // `base` is the quantity's value when nothing is added.
  Meter(Time interval, size_t most_intervals, double base = 0)
      : interval_(interval), most_intervals_(most_intervals), base_(base) {}

  Time interval() const { return interval_; }
  // Spreads `integral`, the quantity times seconds, evenly over a span, which may be empty.
  void add(Time start, Time end, double integral);
  // Returns samples from time zero, at least `shortest` apart, and a last one at `end`.
  std::vector<Sample> samples(Time end, Time shortest = 0) const;

 private:
  void make_room(Time last);

  Time interval_;
  size_t most_intervals_;
  double base_;
  std::vector<double> integrals_;
};

}  // namespace drypod::timing
