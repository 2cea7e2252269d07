#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/scheduler/plan/passes.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"

namespace drypod::scheduler::plan {
namespace {

constexpr int64_t kAlignment = 64;
constexpr size_t kMostTensorsShown = 8;

// Gives each request the smallest gap that fits it, and grows if none does.
class Slab {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    const auto fitting = by_size_.lower_bound({bytes, 0});
    if (fitting != by_size_.end()) {
      const auto [room, offset] = *fitting;
      remove(offset);
      if (room > bytes) add(offset + bytes, room - bytes);
      return offset;
    }
    int64_t offset = size_;
    if (const auto last = gaps_.rbegin();
        last != gaps_.rend() && last->first + last->second == size_) {
      offset = last->first;
      remove(offset);
    }
    size_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += remove(offset + bytes);
    const auto next = gaps_.lower_bound(offset);
    if (next != gaps_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      offset = std::prev(next)->first;
      bytes += remove(offset);
    }
    add(offset, bytes);
  }

 private:
  void add(int64_t offset, int64_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  int64_t size_ = 0;
  std::map<int64_t, int64_t> gaps_;                // from offset to size
  std::set<std::pair<int64_t, int64_t>> by_size_;  // size and offset
};

class Packer {
 public:
  Packer(const Graph& graph, const Async& async)
      : graph_(graph),
        async_(async),
        uses_left_(async.values.size()),
        is_live_(async.values.size()),
        offsets_(async.values.size()) {
    for (const Step& step : async.steps) {
      for (const ValueId id : step.operands) uses_left_[id] += async.is_sent(step, id) ? 0 : 1;
    }
  }

  Schedule pack(std::vector<StepId> order) && {
    for (const StepId id : order) pack(async_.steps[id]);
    Schedule schedule{std::move(order), std::move(offsets_)};
    for (const auto& [device, slab] : slabs_) schedule.slabs[device] = slab.size();
    return schedule;
  }

 private:
  int64_t room_for(ValueId id) const {
    return round_up(std::max<int64_t>(async_.values[id].bytes, 1), kAlignment);
  }

  // A result takes over the operand that it aliases, unless that is needed again.
  void pack(const Step& step) {
    for (const auto& [operand, result] : step.aliases) {
      const ValueId from = step.operands[operand];
      const ValueId to = step.results[result];
      if (uses_left_[from] > 1 || !is_live_[from]) continue;
      is_live_[from] = false;
      is_live_[to] = true;
      offsets_[to] = offsets_[from];
    }
    for (const ValueId id : step.results) {
      const Value& value = async_.values[id];
      if (is_live_[id] || value.external >= 0) continue;
      Slab& slab = slabs_[value.device];
      offsets_[id] = slab.take(room_for(id));
      is_live_[id] = true;
      const int64_t capacity = capacity_of(graph_.pod, value.device);
      if (slab.size() > capacity) refuse(step, value.device, capacity);
    }
    for (const ValueId id : step.operands) uses_left_[id] -= async_.is_sent(step, id) ? 0 : 1;
    for (const auto* const ids : {&step.operands, &step.results}) {
      for (const ValueId id : *ids) {
        if (!is_live_[id] || uses_left_[id] > 0) continue;
        is_live_[id] = false;
        slabs_[async_.values[id].device].give_back(offsets_[id], room_for(id));
      }
    }
  }

  [[noreturn]] void refuse(const Step& step, ChipId device, int64_t capacity) {
    std::map<TensorId, int64_t> held;
    for (size_t id = 0; id < is_live_.size(); ++id) {
      const Value& value = async_.values[id];
      if (is_live_[id] && value.device == device) held[value.tensor] += value.bytes;
    }
    std::vector<std::pair<TensorId, int64_t>> largest(held.begin(), held.end());
    std::ranges::stable_sort(largest, std::greater(), &std::pair<TensorId, int64_t>::second);
    std::string text = fmt::format("it needs {} on {}, which has {}. That is filled by:",
                                   describe_bytes(slabs_[device].size()), describe_device(device),
                                   describe_bytes(capacity));
    for (size_t i = 0; i < std::min(largest.size(), kMostTensorsShown); ++i) {
      const Tensor& tensor = graph_.tensors[largest[i].first];
      text += fmt::format("\n  {:>10}  of {}, {}", describe_bytes(largest[i].second),
                          in_quotes(tensor.name), tensor.type.name());
    }
    if (largest.size() > kMostTensorsShown)
      text += fmt::format("\n  and {} more", largest.size() - kMostTensorsShown);
    try {
      graph_.throw_at(graph_.ops[step.op], text);
    } catch (const InputError& error) {
      throw DoesNotFit(error.what());
    }
  }

  const Graph& graph_;
  const Async& async_;
  // By value.
  std::vector<int32_t> uses_left_;
  std::vector<bool> is_live_;
  std::vector<int64_t> offsets_;
  std::unordered_map<ChipId, Slab> slabs_;
};

}  // namespace

Schedule pack(const Graph& graph, const Async& async, std::vector<StepId> order) {
  return Packer(graph, async).pack(std::move(order));
}

}  // namespace drypod::scheduler::plan
