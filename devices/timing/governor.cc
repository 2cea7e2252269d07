#include "drypod/devices/timing/governor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace drypod::timing {
namespace {

// So that the sampler stays finer than the firmware's meters when both are merged.
constexpr size_t kSamplerDetail = 4;
constexpr int kPeriodsToSettle = 3;
// Of the thermal time constant.
constexpr double kStrideShare = 1e-3;

Governor::Meters make_meters(const Spec::Power& power, size_t samples) {
  const Time firmware = from_seconds(power.firmware_period_seconds());
  const Time sampler = from_seconds(power.sampler_period_seconds());
  return {{firmware, samples, power.idle_core_watts()},
          {firmware, samples, power.idle_memory_watts()},
          {sampler, kSamplerDetail * samples, power.idle_core_watts()},
          {sampler, kSamplerDetail * samples, power.idle_memory_watts()},
          {firmware, samples},
          {firmware, samples},
          {firmware, samples}};
}

}  // namespace

Governor::Governor(const Spec& spec, ChipId chip, size_t most_samples, Timeline& timeline)
    : spec_(spec),
      chip_(chip),
      timeline_(timeline),
      period_(from_seconds(spec.power.firmware_period_seconds())),
      meters_(make_meters(spec.power, most_samples)),
      core_celsius_(spec.power.ambient_celsius() +
                    spec.power.idle_core_watts() * spec.power.core_celsius_per_watt()),
      memory_celsius_(spec.power.ambient_celsius() +
                      spec.power.idle_memory_watts() * spec.power.memory_celsius_per_watt()) {
  choose_clock(0, 0, 0);
}

Time Governor::run(Time now, const Work& work, double& share_left) {
  advance(now);
  const double clock_hz = spec_.clock_hz * (100 - throttle_percent_) / 100;
  const double seconds = static_cast<double>(work.cycles) / clock_hz;
  const double share = std::min(share_left, to_seconds(period_start_ + period_ - now) / seconds);
  const Time end =
      share < share_left ? period_start_ + period_ : now + from_seconds(share * seconds);
  share_left -= share;

  const double joules = share * unit_joules(static_cast<double>(work.matrix_cycles),
                                            static_cast<double>(work.vector_cycles));
  if (joules > 0) {
    spent_.units += joules;
    meters_.sampled_core_watts.add(now, end, joules);
  }
  return end;
}

// Once the firmware has seen a whole period of the load, only the temperature can change its
// choice. From then on many periods are closed as one.
Time Governor::sustain(Time now, const Load& load) {
  const Time stride = std::max(from_seconds(spec_.power.thermal_seconds() * kStrideShare), period_);
  advance(now);
  double left = 1;
  for (int periods = 0; left > 0 && load.seconds > 0; ++periods) {
    const double seconds =
        std::max(load.seconds, load.compute_seconds * 100 / (100 - throttle_percent_));
    Time stop = period_start_ + period_;
    if (periods >= kPeriodsToSettle) {
      stop =
          std::max(stop, now + std::min(stride, from_seconds(left * seconds)) / period_ * period_);
    }
    const double share = std::min(left, to_seconds(stop - now) / seconds);
    const Time end = share < left ? stop : now + from_seconds(share * seconds);
    const double units = share * unit_joules(load.matrix_cycles, load.vector_cycles);
    const double memory = share * memory_joules(load.memory_bytes);
    spent_.units += units;
    spent_.memory += memory;
    meters_.sampled_core_watts.add(now, end, units);
    meters_.sampled_memory_watts.add(now, end, memory);
    left -= share;
    now = end;
    if (now >= stop) close_period(stop);
  }
  return now;
}

void Governor::carry(Time start, Time end, double link_joules, double memory_bytes) {
  const double memory = memory_joules(memory_bytes);
  for (Meter* meter : {&meters_.core_watts, &meters_.sampled_core_watts}) {
    meter->add(start, end, link_joules);
  }
  for (Meter* meter : {&meters_.memory_watts, &meters_.sampled_memory_watts}) {
    meter->add(start, end, memory);
  }
  totals_.joules += link_joules + memory;
  closed_joules_ += link_joules + memory;
}

void Governor::carry(Time now, const Channel& channel, int64_t bytes) {
  advance(now);
  const double joules = channel.joules_per_byte * static_cast<double>(bytes);
  const bool is_memory = channel.kind == Channel::Kind::kMemory;
  (is_memory ? spent_.memory : spent_.links) += joules;
  (is_memory ? meters_.sampled_memory_watts : meters_.sampled_core_watts).add(now, now, joules);
}

void Governor::finish(Time end) {
  advance(end);
  if (end > period_start_) close_period(end);
  end_throttle_span();
}

double Governor::unit_joules(double matrix_cycles, double vector_cycles) const {
  return (spec_.power.matrix_watts() * matrix_cycles + spec_.power.vector_watts() * vector_cycles) /
         (spec_.clock_hz * spec_.cores);
}

double Governor::memory_joules(double bytes) const {
  return bytes * spec_.power.memory_watts() / spec_.memory.bytes_per_second();
}

// Closes the periods that ended by `now`. Only the first has any activity, and only the second can
// be throttled because of it, so the rest are closed in one step.
void Governor::advance(Time now) {
  for (int closed = 0; now >= period_start_ + period_; ++closed) {
    close_period(closed < 2 ? period_start_ + period_ : now - now % period_);
  }
}

void Governor::close_period(Time end) {
  const Spec::Power& power = spec_.power;
  const Time start = std::exchange(period_start_, end);
  const Joules spent = std::exchange(spent_, {});
  closed_joules_ += spent.units + spent.links + spent.memory;
  const double seconds = to_seconds(end - start);
  const double core_watts = power.idle_core_watts() + (spent.units + spent.links) / seconds;
  const double memory_watts = power.idle_memory_watts() + spent.memory / seconds;

  const double approach = -std::expm1(-seconds / power.thermal_seconds());
  core_celsius_ += approach * (power.ambient_celsius() +
                               core_watts * power.core_celsius_per_watt() - core_celsius_);
  memory_celsius_ += approach * (power.ambient_celsius() +
                                 memory_watts * power.memory_celsius_per_watt() - memory_celsius_);

  meters_.core_watts.add(start, end, spent.units + spent.links);
  meters_.memory_watts.add(start, end, spent.memory);
  meters_.core_celsius.add(start, end, core_celsius_ * seconds);
  meters_.memory_celsius.add(start, end, memory_celsius_ * seconds);
  meters_.throttle_percent.add(start, end, throttle_percent_ * seconds);
  totals_.joules += (core_watts + memory_watts) * seconds;
  totals_.peak_watts = std::max(totals_.peak_watts, core_watts + memory_watts);
  totals_.peak_celsius = std::max({totals_.peak_celsius, core_celsius_, memory_celsius_});
  if (throttle_percent_ > 0) totals_.throttled += end - start;

  choose_clock(spent.units / seconds, spent.links / seconds, spent.memory / seconds);
}

void Governor::choose_clock(double unit_watts, double link_watts, double memory_watts) {
  const Spec::Power& power = spec_.power;
  const double wanted = unit_watts * 100 / (100 - throttle_percent_);
  const double other_core_watts = power.idle_core_watts() + link_watts;
  const double under_cap =
      power.cap_watts() - other_core_watts - power.idle_memory_watts() - memory_watts;
  const double under_limit =
      core_celsius_ < power.limit_celsius()
          ? under_cap
          : (power.limit_celsius() - power.ambient_celsius()) / power.core_celsius_per_watt() -
                other_core_watts;
  const double allowed = std::min(under_cap, under_limit);

  int throttle = 0;
  if (wanted > allowed) {
    const double share = std::max(allowed > 0 ? allowed / wanted : 0, power.slowest_clock_share());
    throttle = 100 - static_cast<int>(100 * share + 1e-6);
  }
  const bool is_too_hot = throttle > 0 && under_limit < under_cap;
  if (throttle == throttle_percent_ && is_too_hot == is_too_hot_) return;
  end_throttle_span();
  throttle_percent_ = throttle;
  is_too_hot_ = is_too_hot;
}

// The spans are named as a TPU's own are.
void Governor::end_throttle_span() {
  const Time start = std::exchange(throttle_start_, period_start_);
  if (start == period_start_) return;
  const std::string name =
      throttle_percent_ == 0
          ? "0"
          : fmt::format("{} ({}_THROTTLE)", throttle_percent_, is_too_hot_ ? "THERMAL" : "POWER");
  timeline_.add(timeline_.line({.chip = chip_, .kind = Track::kThrottle}),
                {start, period_start_ - start, timeline_.label({name})});
}

}  // namespace drypod::timing
