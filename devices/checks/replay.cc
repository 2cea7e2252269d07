#include "drypod/devices/checks/replay.h"

#include <ranges>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/checks/log_packer.h"

namespace drypod::checks {
namespace {

using Step = Ordering::Step;

class TimelineBuilder {
 public:
  explicit TimelineBuilder(ReplayOptions options) : options_(options) {}

  std::map<CoreId, uint32_t> timelines;
  std::vector<std::vector<Step>> steps;
  std::vector<Ordering::Semaphore> semaphores;
  std::vector<uint32_t> starts;

  void add(const DispatchLog& dispatch) {
    dispatch_ = &dispatch;
    for (std::vector<uint32_t>& numbers : numbers_) numbers.clear();
    for (const CoreLog& log : dispatch.cores) {
      std::vector<Step>& line = steps[timeline_of(log.core)];
      if (line.empty()) line.reserve(log.events.size() + 4);
    }
    // A chip's cores enter and leave a kernel together.
    for (const CoreLog& log : dispatch.cores) order({log.core.chip, 0}, log.core);
    if (starts.empty()) {
      for (const auto& line : steps) starts.push_back(static_cast<uint32_t>(line.size()));
    }
    for (const CoreLog& log : dispatch.cores) {
      for (const auto& [semaphore, count, key] : log.carried) {
        const size_t known = semaphores.size();
        if (key > 0) join_handle(timeline_of(log.core), {log.core, semaphore}, key);
        const uint32_t number = number_of(timeline_of(log.core), {log.core, semaphore});
        if (number >= known) semaphores[number].initial = count;
      }
    }
    for (const CoreLog& log : dispatch.cores) add_events(log);
    for (const CoreLog& log : dispatch.cores) order(log.core, {log.core.chip, 0});
  }

  // Call after the last `add`. Returns whether another core lowers a semaphore that is waited on.
  bool apply_lowering() {
    if (lowered_.empty()) return false;
    std::map<uint32_t, int64_t> totals;
    for (const Step& step : steps | std::views::join) {
      if (step.kind != Step::Kind::kWait) totals[step.semaphore] += step.amount;
    }
    bool is_awaited = false;
    for (Step& step : steps | std::views::join) {
      const auto lowered = lowered_.find(step.semaphore);
      if (step.kind != Step::Kind::kWait || lowered == lowered_.end()) continue;
      is_awaited = true;
      if (!options_.lowers_first) continue;
      step.amount = std::min(step.amount + lowered->second,
                             totals[step.semaphore] + semaphores[step.semaphore].initial);
    }
    return is_awaited;
  }

 private:
  static constexpr uint32_t kUnnumbered = UINT32_MAX;

  // A core that is signalled but has no log gets an empty timeline, as does its chip's core 0.
  uint32_t timeline_of(CoreId core) {
    const auto [entry, is_new] = timelines.try_emplace(core, steps.size());
    if (is_new) {
      steps.emplace_back();
      numbers_.emplace_back();
      timeline_of({core.chip, 0});
    }
    return entry->second;
  }

  uint32_t new_semaphore(uint32_t owner) {
    semaphores.push_back({owner});
    taken_.push_back(0);
    return static_cast<uint32_t>(semaphores.size() - 1);
  }

  uint32_t number_of(uint32_t owner, const Address& semaphore) {
    std::vector<uint32_t>& numbers = numbers_[owner];
    const auto index = static_cast<size_t>(semaphore.index);
    if (index < numbers.size() && numbers[index] != kUnnumbered) return numbers[index];

    const DebugInfo& kernel = dispatch_->symbols(semaphore.owner.chip);
    if (numbers.empty()) numbers.assign(kernel.semaphore_count(), kUnnumbered);
    if (kernel.semaphore_array(semaphore.index).lifetime != Lifetime::kExecution) {
      return numbers.at(index) = new_semaphore(owner);
    }
    const auto [barrier, is_first] =
        barriers_.try_emplace({owner, dispatch_->collective_id.value_or(0)});
    if (is_first) barrier->second = new_semaphore(owner);
    return numbers.at(index) = barrier->second;
  }

  void join_handle(uint32_t owner, const Address& semaphore, int32_t handle) {
    const auto known = handles_.find({owner, handle});
    if (known == handles_.end()) {
      handles_[{owner, handle}] = number_of(owner, semaphore);
      return;
    }
    std::vector<uint32_t>& numbers = numbers_[owner];
    numbers.resize(dispatch_->symbols(semaphore.owner.chip).semaphore_count(), kUnnumbered);
    numbers.at(semaphore.index) = known->second;
  }

  void order(CoreId first, CoreId second) {
    if (first == second) return;
    const uint32_t gate = new_semaphore(timelines.at(second));
    steps[timelines.at(first)].push_back({Step::Kind::kSignal, gate, 1});
    steps[timelines.at(second)].push_back({Step::Kind::kWait, gate, 1});
  }

  void add_events(const CoreLog& log) {
    const uint32_t own = timeline_of(log.core);
    int32_t stream = Ordering::kNoStream;
    for (const Event& event : log.events) {
      const CoreId owner = event.semaphore.owner;
      const uint32_t semaphore =
          number_of(owner == log.core ? own : timeline_of(owner), event.semaphore);
      std::vector<Step>& line = steps[own];
      switch (event.kind) {
        case Event::Kind::kSignal:
          if (event.amount < 0) {
            (owner == log.core ? taken_[semaphore] : lowered_[semaphore]) -= event.amount;
          }
          line.push_back({Step::Kind::kSignal, semaphore, std::max<int64_t>(event.amount, 0)});
          break;
        case Event::Kind::kLoan:
          line.push_back(
              {Step::Kind::kSignal, semaphore, options_.repays_loans ? 0 : event.amount});
          break;
        case Event::Kind::kArrival:
          stream = event.remote ? 2 * event.semaphore.owner.chip : Ordering::kNoStream;
          line.push_back({Step::Kind::kTransfer, semaphore, event.amount, stream});
          break;
        case Event::Kind::kDeparture:
          line.push_back({Step::Kind::kTransfer, semaphore, event.amount,
                          event.remote ? stream + 1 : Ordering::kNoStream});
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

  ReplayOptions options_;
  const DispatchLog* dispatch_ = nullptr;
  // By timeline, then by index in the current dispatch's kernel.
  std::vector<std::vector<uint32_t>> numbers_;
  std::map<std::pair<uint32_t, int>, uint32_t> barriers_;  // by timeline and collective id
  std::map<std::pair<uint32_t, int>, uint32_t> handles_;   // by timeline and handle
  std::map<uint32_t, int64_t> lowered_;  // by semaphore: the sum of other cores' negative signals
  std::vector<int64_t> taken_;           // by semaphore: the sum of its waits so far
};

}  // namespace

void unpack_logs(DispatchLog& dispatch) {
  for (CoreLog& log : dispatch.cores) {
    if (!log.is_packed()) continue;
    if (!unpack(log)) throw ClusterError("a worker's log cannot be unpacked");
    if (dispatch.validate) dispatch.validate(log);
  }
}

std::optional<LogReplay> replay_logs(std::span<const DispatchLog* const> dispatches,
                                     ReplayOptions options) {
  TimelineBuilder builder(options);
  for (const DispatchLog* dispatch : dispatches) builder.add(*dispatch);
  const bool has_lowered_waits = builder.apply_lowering();
  Ordering ordering(std::move(builder.steps), builder.semaphores);
  if (!ordering.is_consistent()) return std::nullopt;
  return LogReplay{std::move(ordering), std::move(builder.timelines), std::move(builder.starts),
                   has_lowered_waits};
}

}  // namespace drypod::checks
