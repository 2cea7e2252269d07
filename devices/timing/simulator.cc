#include "drypod/devices/timing/simulator.h"

#include <algorithm>
#include <set>

#include "drypod/core/base/text.h"
#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/timing/module_plan.h"
#include "drypod/devices/timing/replay.h"

namespace drypod::timing {
namespace {

// Of one counter track: over all chips, and the range for each.
constexpr int kSamplesOfPod = 8192;
constexpr int kFewestSamples = 8;
constexpr int kMostSamples = 2048;

bool is_same_code(const devices::Executable* a, const devices::Executable* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->spec().module == b->spec().module && a->spec().operands == b->spec().operands &&
         a->spec().results == b->spec().results;
}

}  // namespace

Simulator::Simulator(Hardware hardware, size_t most_spans)
    : hardware_(std::move(hardware)),
      network_(hardware_),
      timeline_(most_spans),
      governors_(hardware_.pod().devices()) {}

void Simulator::run(std::span<const Task> execution,
                    const std::shared_ptr<const ModulePlan>& module) {
  std::set<ChipId> chips;
  if (module) chips.insert(module->simulated_chips().begin(), module->simulated_chips().end());
  for (const Task& task : execution) {
    for (const devices::MeshMember& member : task.mesh) chips.insert(member.chip);
  }
  if (chips.empty()) return;
  Time dispatch = 0;
  for (const ChipId chip : chips) {
    dispatch = std::max(dispatch, from_seconds(hardware_.spec(chip).dispatch_seconds));
    governor(chip);
  }

  const Time start = now();
  timeline_.add(timeline_.line({.chip = kHostDevice}),
                {start, dispatch, timeline_.label({"Dispatch"})});
  stats_.host_time += dispatch;
  const std::optional<int32_t> index = module ? std::optional(index_of(module)) : std::nullopt;
  chips_alike_ =
      module ? module->message().chips_size() / module->message().simulated_partitions() : 1;
  const double joules_before = active_joules(chips);
  const Time time = replay(*this, execution, index, now()) - now();
  if (index) {
    count_run(stats_.modules[*index], time, active_joules(chips) - joules_before);
    const LabelId label = timeline_.label({.name = module->message().name(), .module = *index});
    for (const ChipId chip : chips) {
      timeline_.add(
          timeline_.line({.chip = chip, .kind = Track::kDispatches}),
          {.start = now(), .duration = time, .label = label, .amount = stats_.executions});
    }
  }
  stats_.device_time += time;
  stats_.longest_execution = std::max(stats_.longest_execution, time);
  const Span whole{.start = start,
                   .duration = now() - start,
                   .label = timeline_.label({"Execution"}),
                   .amount = stats_.executions++};
  for (const ChipId chip : chips) {
    timeline_.add(timeline_.line({.chip = chip, .kind = Track::kExecutions}), whole);
  }
}

int32_t Simulator::index_of(const std::shared_ptr<const ModulePlan>& module) {
  const auto [known, is_new] = modules_.try_emplace(module.get(), stats_.modules.size());
  if (is_new) {
    stats_.modules.push_back({module, std::vector<Stats::Module::Op>(module->ops().size())});
    const auto& chips = module->message().chips();
    stats_.module_chips.insert(chips.begin(), chips.end());
  }
  return known->second;
}

double Simulator::active_joules(const std::set<ChipId>& chips) {
  double joules = 0;
  for (const ChipId chip : chips) joules += governor(chip).active_joules();
  return joules;
}

void Simulator::count_run(Stats::Module& module, Time time, double active_joules) {
  const double chips = module.plan->message().chips_size();
  const double all_active = active_joules * chips_alike_;
  ++module.runs;
  module.time += time;
  module.joules += all_active + chips *
                                    hardware_.spec(module.plan->simulated_chips()[0]).idle_watts() *
                                    to_seconds(time);
  stats_.further.joules += all_active - active_joules;
}

void Simulator::finish() {
  for (const std::unique_ptr<Governor>& governor : governors_) {
    if (governor) governor->finish(now());
  }
}

Governor& Simulator::governor(ChipId chip) {
  std::unique_ptr<Governor>& governor = governors_[chip];
  if (!governor) {
    // The first may stand for the whole pod.
    const int samples = chip == 0 ? kMostSamples
                                  : std::clamp(kSamplesOfPod / hardware_.pod().devices(),
                                               kFewestSamples, kMostSamples);
    governor = std::make_unique<Governor>(hardware_.spec(chip), chip, samples, timeline_);
  }
  return *governor;
}

int32_t Simulator::kernel_of(const Task& task, const devices::MeshMember& member) {
  const Executable& executable = member.executable;
  const auto [known, is_new] = kernels_by_executable_.try_emplace({executable, task.name});
  if (!is_new) return known->second;

  const std::string& name = task.name.empty() && executable ? executable->spec().name : task.name;
  for (auto [same, end] = kernels_by_name_.equal_range(name); same != end; ++same) {
    if (is_same_code(stats_.kernels[same->second].executable.get(), executable.get())) {
      return known->second = same->second;
    }
  }
  const auto kernel = static_cast<int32_t>(stats_.kernels.size());
  kernels_by_name_.emplace(name, kernel);
  stats_.kernels.push_back({valid_utf8(name), executable});
  stats_.kernels.back().label = label_at(name, kernel, 0);
  return known->second = kernel;
}

LabelId Simulator::label_of_op(int32_t module, int32_t op) {
  std::optional<LabelId>& label = stats_.modules[module].ops[op].label;
  if (!label) {
    const proto::Module::Op& message = *stats_.modules[module].plan->ops()[op].message;
    label = timeline_.label({message.name(), -1, message.file(), message.line(), module, op});
  }
  return *label;
}

LabelId Simulator::label_at(std::string name, int32_t kernel, uint32_t site) {
  Label label{std::move(name), kernel};
  if (const Executable& executable = stats_.kernels[kernel].executable) {
    const std::vector<Stack>& sites = executable->debug_info().sites;
    if (site < sites.size() && !sites[site].empty()) {
      label.file = sites[site][0].file;
      label.line = sites[site][0].line;
    }
  }
  return timeline_.label(std::move(label));
}

}  // namespace drypod::timing
