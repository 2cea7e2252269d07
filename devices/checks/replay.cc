#include "devices/checks/replay.h"

#include <utility>

namespace drypod::checks {
namespace {

using Step = Ordering::Step;

class Builder {
 public:
  std::map<CoreId, uint32_t> timelines;
  std::vector<std::vector<Step>> steps;
  std::vector<Ordering::Semaphore> semaphores;
  std::vector<uint32_t> starts;
  bool monotonic = true;

  void add(const DispatchLog& dispatch) {
    dispatch_ = &dispatch;
    numbers_.clear();
    for (const CoreLog& log : dispatch.cores) {
      if (timelines.try_emplace(log.core, steps.size()).second) steps.emplace_back();
    }
    // A chip's cores enter and leave a kernel together.
    for (const CoreLog& log : dispatch.cores) order({log.core.chip, 0}, log.core);
    if (starts.empty()) {
      for (const auto& line : steps) starts.push_back(static_cast<uint32_t>(line.size()));
    }
    for (const CoreLog& log : dispatch.cores) {
      for (const auto& [semaphore, count] : log.carried) {
        const size_t known = semaphores.size();
        const uint32_t number = number_of({log.core, semaphore});
        if (number >= known) semaphores[number].initial = count;
      }
    }
    for (const CoreLog& log : dispatch.cores) add_events(log);
    for (const CoreLog& log : dispatch.cores) order(log.core, {log.core.chip, 0});
  }

 private:
  uint32_t new_semaphore(CoreId owner) {
    semaphores.push_back({timelines.at(owner)});
    taken_.push_back(0);
    return static_cast<uint32_t>(semaphores.size() - 1);
  }

  uint32_t number_of(const Address& semaphore) {
    const auto [entry, is_new] = numbers_.try_emplace(semaphore);
    if (!is_new) return entry->second;
    const DebugInfo& kernel = dispatch_->symbols(semaphore.owner.chip);
    if (kernel.semaphore_array(semaphore.index).lifetime != Lifetime::kExecution) {
      return entry->second = new_semaphore(semaphore.owner);
    }
    const auto [barrier, is_first] =
        barriers_.try_emplace({semaphore.owner, dispatch_->collective_id.value_or(0)});
    if (is_first) barrier->second = new_semaphore(semaphore.owner);
    return entry->second = barrier->second;
  }

  void order(CoreId first, CoreId second) {
    if (first == second) return;
    const uint32_t gate = new_semaphore(second);
    steps[timelines.at(first)].push_back({Step::Kind::kSignal, gate, 1});
    steps[timelines.at(second)].push_back({Step::Kind::kWait, gate, 1});
  }

  void add_events(const CoreLog& log) {
    std::vector<Step>& line = steps[timelines.at(log.core)];
    line.reserve(line.size() + log.events.size() + 2);
    int32_t stream = Ordering::kNoStream;
    for (const Event& event : log.events) {
      const uint32_t semaphore = number_of(event.semaphore);
      monotonic &= event.amount >= 0;
      switch (event.kind) {
        case Event::Kind::kSignal:
          line.push_back({Step::Kind::kSignal, semaphore, event.amount});
          break;
        case Event::Kind::kArrival:
          stream = event.remote ? 2 * event.semaphore.owner.chip : Ordering::kNoStream;
          line.push_back({Step::Kind::kTransfer, semaphore, event.amount, stream});
          break;
        case Event::Kind::kDeparture:
          line.push_back({Step::Kind::kTransfer, semaphore, event.amount, stream + 1});
          break;
        case Event::Kind::kWait:
          line.push_back({Step::Kind::kWait, semaphore, taken_[semaphore] += event.amount});
          break;
        case Event::Kind::kRead:
          line.push_back({Step::Kind::kWait, semaphore, taken_[semaphore] + event.amount});
          break;
      }
    }
  }

  const DispatchLog* dispatch_ = nullptr;
  std::map<Address, uint32_t> numbers_;  // within the current dispatch
  std::map<std::pair<CoreId, int>, uint32_t> barriers_;
  std::vector<int64_t> taken_;  // by semaphore: the sum of its waits so far
};

}  // namespace

std::optional<Replay> Replay::of(std::span<const DispatchLog* const> dispatches) {
  Builder builder;
  for (const DispatchLog* dispatch : dispatches) builder.add(*dispatch);
  if (!builder.monotonic) return std::nullopt;
  Ordering ordering(std::move(builder.steps), builder.semaphores);
  if (!ordering.is_consistent()) return std::nullopt;
  return Replay(std::move(ordering), std::move(builder.timelines), std::move(builder.starts));
}

Replay::Replay(Ordering ordering, std::map<CoreId, uint32_t> timelines,
               std::vector<uint32_t> starts)
    : ordering_(std::move(ordering)),
      timelines_(std::move(timelines)),
      starts_(std::move(starts)) {}

Ordering::Point Replay::at(CoreId core, uint32_t epoch) const {
  const uint32_t line = timeline(core);
  return {line, starts_[line] + epoch};
}

}  // namespace drypod::checks
