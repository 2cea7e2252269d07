#include "drypod/devices/timing/meter.h"

#include <algorithm>
#include <utility>

namespace drypod::timing {

void Meter::add(Time start, Time end, double integral) {
  end = std::max(end, start + 1);
  if (end > interval_ * std::ssize(integrals_)) make_room(end - 1);
  const double density = integral / static_cast<double>(end - start);
  for (Time i = start / interval_; start < end; ++i) {
    const Time stop = std::min(end, (i + 1) * interval_);
    integrals_[i] += density * static_cast<double>(stop - start);
    start = stop;
  }
}

std::vector<Meter::Sample> Meter::samples(Time end, Time shortest) const {
  const Time longest_row = interval_ * static_cast<Time>(most_intervals_);
  const Time group =
      std::max({Time{1}, shortest / interval_, (end + longest_row - 1) / longest_row});
  std::vector<Sample> samples;
  for (Time first = 0; first * interval_ < end; first += group) {
    double integral = 0;
    for (Time i = first; i < std::min<Time>(first + group, std::ssize(integrals_)); ++i) {
      integral += integrals_[i];
    }
    const Time start = first * interval_;
    samples.push_back(
        {start, base_ + integral / to_seconds(std::min(group * interval_, end - start))});
  }
  if (!samples.empty()) samples.push_back({end, samples.back().value});
  return samples;
}

void Meter::make_room(Time last) {
  for (; std::cmp_greater_equal(last / interval_, most_intervals_); interval_ *= 2) {
    for (size_t i = 1; i < integrals_.size(); ++i) {
      integrals_[i / 2] += std::exchange(integrals_[i], 0);
    }
    integrals_.resize((integrals_.size() + 1) / 2);
  }
  integrals_.resize(last / interval_ + 1);
}

}  // namespace drypod::timing
