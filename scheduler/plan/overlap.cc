#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "drypod/scheduler/plan/cost.h"
#include "drypod/scheduler/plan/passes.h"

namespace drypod::scheduler::plan {
namespace {

constexpr int kMostGapsTried = 4;

// When one device is estimated to be busy.
class DeviceTimeline {
 public:
  double end() const { return end_; }

  void append(double start, double length) {
    if (start - end_ >= kStartCost) gaps_.emplace_hint(gaps_.end(), start, end_);
    end_ = start + length;
  }

  // Books the first gap that fits, or else the end, and returns the start.
  double insert(double ready, double length) {
    auto gap = gaps_.lower_bound(ready + length);
    for (int tries = 0; tries < kMostGapsTried && gap != gaps_.end(); ++tries, ++gap) {
      const auto [gap_end, gap_start] = *gap;
      const double start = std::max(ready, gap_start);
      if (start + length > gap_end) continue;
      gap->second = start + length;
      if (gap_end - gap->second < kStartCost) gaps_.erase(gap);
      if (start - gap_start >= kStartCost) gaps_.emplace(start, gap_start);
      return start;
    }
    const double start = std::max(ready, end_);
    append(start, length);
    return start;
  }

 private:
  double end_ = 0;
  std::map<double, double> gaps_;  // from the end of each to its start
};

}  // namespace

std::vector<StepId> overlap(const Async& async) {
  std::unordered_map<ChipId, DeviceTimeline> timelines;
  std::vector<double> ready_at(async.values.size());
  std::vector<std::pair<double, StepId>> starts;
  starts.reserve(async.steps.size());
  for (const Step& step : async.steps) {
    double start = 0;
    for (const ValueId id : step.operands) {
      start = std::max(
          start,
          ready_at[id] + (async.is_sent(step, id) ? cost_of_sending(async.values[id].bytes) : 0));
    }
    const auto* const dispatch = std::get_if<step::Dispatch>(&step.action);
    if (dispatch != nullptr && dispatch->is_ordered) {
      step.for_each_device([&](ChipId chip) { start = std::max(start, timelines[chip].end()); });
      step.for_each_device([&](ChipId chip) { timelines[chip].append(start, step.cost); });
    } else {
      start = timelines[step.device].insert(start, step.cost);
    }
    for (const ValueId id : step.results) ready_at[id] = start + step.cost;
    starts.emplace_back(start, starts.size());
  }
  std::ranges::sort(starts);
  std::vector<StepId> order;
  order.reserve(starts.size());
  for (const auto& [start, step] : starts) order.push_back(step);
  return order;
}

}  // namespace drypod::scheduler::plan
