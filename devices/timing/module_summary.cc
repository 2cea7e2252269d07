#include "drypod/devices/timing/module_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "drypod/devices/timing/module_plan.h"
#include "drypod/devices/timing/prediction_fields.h"

namespace drypod::timing {
namespace {

using Prediction = proto::timing::Prediction;

constexpr size_t kMostOps = 40;

double mean_seconds(const Stats::Module& module) {
  return to_seconds(module.time) / static_cast<double>(module.runs);
}

// Calls `visit` with each priced kernel's prediction for one call, and the number of its calls.
void for_each_priced_kernel(const Stats& stats, const auto& visit) {
  for (const Stats::Module& module : stats.modules) {
    if (!module.plan->has_priced_kernels()) continue;
    std::map<int32_t, double> calls;
    for (size_t op = 0; op < module.ops.size(); ++op) {
      const proto::Module::Op& message = *module.plan->ops()[op].message;
      if (message.has_kernel()) calls[message.kernel()] += module.ops[op].calls;
    }
    for (const auto& [kernel, count] : calls) {
      visit(*module.plan, module.plan->priced_kernel(kernel), count);
    }
  }
}

void add_ops(const Stats::Module& module, Prediction::Step& step) {
  std::map<std::string, double> kinds;
  std::vector<Prediction::Step::Op> rows;
  for (size_t index = 0; index < module.ops.size(); ++index) {
    const PricedOp& op = module.plan->ops()[index];
    const proto::Module::Op& message = *op.message;
    const double seconds = to_seconds(module.ops[index].time) / step.runs();
    if (seconds == 0) continue;
    Prediction::Step::Op& row = rows.emplace_back();
    row.set_name(message.name());
    row.set_kind(message.has_kernel() ? "kernel" : message.category());
    row.set_scope(message.scope());
    if (!message.file().empty())
      row.set_source(fmt::format("{}:{}", message.file(), message.line()));
    row.set_calls(module.ops[index].calls / step.runs());
    row.set_seconds(seconds);
    row.set_is_communication(op.is_transfer());
    kinds[row.kind()] += seconds;
    if (op.is_transfer()) {
      step.set_exposed_communication_seconds(step.exposed_communication_seconds() + seconds);
    }
  }
  std::ranges::stable_sort(rows, std::greater<>(), &Prediction::Step::Op::seconds);
  rows.resize(std::min(rows.size(), kMostOps));
  step.mutable_ops()->Add(rows.begin(), rows.end());

  std::multimap<double, std::string, std::greater<>> longest_first;
  for (const auto& [kind, seconds] : kinds) longest_first.emplace(seconds, kind);
  for (const auto& [seconds, kind] : longest_first) {
    Prediction::Step::Kind& row = *step.add_kinds();
    row.set_kind(kind);
    row.set_seconds(seconds);
  }
}

void describe(const Stats::Module& module, const Hardware& hardware, Prediction::Step& step) {
  const proto::Module& message = module.plan->message();
  const Spec& spec = hardware.spec(message.chips(0));
  const auto runs = static_cast<double>(module.runs);
  step.set_name(message.name());
  step.set_runs(runs);
  step.set_chips(message.chips_size());
  step.set_seconds(mean_seconds(module));
  step.set_flops(module.flops / runs);
  step.set_flops_per_second(module.time > 0 ? module.flops / to_seconds(module.time) : 0);
  step.set_flops_utilization(step.flops_per_second() / (spec.peak_flops_per_core * spec.cores));
  step.set_communication_seconds(to_seconds(module.communication) / runs);
  step.set_energy_joules(module.joules / runs);
  *step.mutable_memory() = message.memory();
  add_ops(module, step);
}

}  // namespace

void add_step(const Simulator& simulator, Prediction& prediction) {
  const std::vector<Stats::Module>& modules = simulator.stats().modules;
  if (modules.empty()) return;
  describe(*std::ranges::max_element(modules, {}, mean_seconds), simulator.hardware(),
           *prediction.mutable_step());
  prediction.set_step_seconds(prediction.step().seconds());
  for (const Stats::Module& module : modules) {
    const proto::Module& message = module.plan->message();
    prediction.set_peak_hbm_bytes(
        std::max(prediction.peak_hbm_bytes(), peak_bytes(message.memory())));
    for (const std::string& note : message.notes()) {
      if (std::ranges::count(prediction.notes(), note) == 0) prediction.add_notes(note);
    }
  }
}

// Calls from different places share a row if they take the same time.
void add_priced_kernels(const Stats& stats, std::vector<Prediction::Kernel>& rows) {
  std::map<std::tuple<std::string, std::string, double>, Prediction::Kernel> sums;
  for_each_priced_kernel(stats, [&](const ModulePlan& plan, const Prediction& once, double calls) {
    for (const Prediction::Kernel& row : once.kernels()) {
      Prediction::Kernel& sum =
          sums.try_emplace({row.name(), row.source(), row.seconds()}).first->second;
      const double all_calls = sum.calls() + calls;
      sum = row;
      sum.set_chips(plan.message().chips_size());
      sum.set_calls(all_calls);
      sum.set_seconds(all_calls * row.seconds());
      sum.set_flops(all_calls * row.flops());
      sum.set_memory_bytes(all_calls * row.memory_bytes());
    }
  });
  for (auto& [key, sum] : sums) rows.push_back(std::move(sum));
}

void add_priced_waits(const Stats& stats, std::vector<Prediction::Wait>& rows) {
  std::map<std::tuple<std::string, std::string, int32_t, std::string>, Prediction::Wait> sums;
  for_each_priced_kernel(stats, [&](const ModulePlan&, const Prediction& once, double calls) {
    for (Prediction::Wait row : once.critical_waits()) {
      Prediction::Wait& sum = sums[{row.kernel(), row.file(), row.line(), row.awaited()}];
      row.set_count(sum.count() + calls * row.count());
      row.set_seconds(sum.seconds() + calls * row.seconds());
      sum = std::move(row);
    }
  });
  for (auto& [key, sum] : sums) rows.push_back(std::move(sum));
}

}  // namespace drypod::timing
