#pragma once

#include <cstddef>

#include "drypod/core/base/ids.h"
#include "drypod/devices/timing/meter.h"
#include "drypod/devices/timing/network.h"
#include "drypod/devices/timing/spec.h"
#include "drypod/devices/timing/timeline.h"
#include "drypod/devices/timing/trace.h"

namespace drypod::timing {

// One chip's power, its temperature, and the firmware that slows its clock.
//
// At the end of each period, the firmware finds what the units would have drawn at the full clock,
// and takes the highest whole percentage of the clock at which that fits under the cap. At or above
// the temperature limit, it must also fit what the cooling removes at that limit.
class Governor {
 public:
  struct Meters {
    Meter core_watts;
    Meter memory_watts;
    Meter sampled_core_watts;
    Meter sampled_memory_watts;
    Meter core_celsius;
    Meter memory_celsius;
    Meter throttle_percent;
  };
  // An op that draws power evenly. A slower clock stretches only its computing.
  struct Load {
    double seconds = 0;
    double compute_seconds = 0;
    double matrix_cycles = 0;  // summed over the cores
    double vector_cycles = 0;
    double memory_bytes = 0;
  };
  struct Totals {
    double joules = 0;
    double peak_watts = 0;
    double peak_celsius = 0;
    Time throttled = 0;
  };

  // The references outlive it. The chip starts at its idle temperature.
  Governor(const Spec& spec, ChipId chip, size_t most_samples, Timeline& timeline);

  // Calls must come in order of time. This runs at most the fraction `share_left` of `work`, and
  // stops at the end of the firmware's period, where the clock may change. It subtracts what it ran
  // from `share_left`, and returns the time at which it stopped.
  Time run(Time now, const Work& work, double& share_left);
  // Runs all of a load, and returns the time at which it ends.
  Time sustain(Time now, const Load& load);
  // Accounts for a transfer that has gone on beside other work. The firmware does not see it.
  void carry(Time start, Time end, double link_joules, double memory_bytes);
  // Accounts for the energy of bytes that pass through one of its channels.
  void carry(Time now, const Channel& channel, int64_t bytes);
  void finish(Time end);

  const Meters& meters() const { return meters_; }
  const Totals& totals() const { return totals_; }
  // All so far beyond the idle power.
  double active_joules() const {
    return closed_joules_ + spent_.units + spent_.links + spent_.memory;
  }

 private:
  struct Joules {
    double units = 0;  // which the clock scales
    double links = 0;
    double memory = 0;
  };

  double unit_joules(double matrix_cycles, double vector_cycles) const;
  double memory_joules(double bytes) const;
  void advance(Time now);
  void close_period(Time end);
  void choose_clock(double unit_watts, double link_watts, double memory_watts);
  void end_throttle_span();

  const Spec& spec_;
  ChipId chip_;
  Timeline& timeline_;
  Time period_;
  Meters meters_;
  Totals totals_;

  Time period_start_ = 0;
  Joules spent_;  // in this period
  double closed_joules_ = 0;
  double core_celsius_;
  double memory_celsius_;
  int throttle_percent_ = 0;
  bool is_too_hot_ = false;
  Time throttle_start_ = 0;
};

}  // namespace drypod::timing
