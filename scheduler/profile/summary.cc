#include "drypod/scheduler/profile/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "drypod/core/proto/timing.pb.h"
#include "drypod/devices/timing/prediction_fields.h"

namespace drypod::scheduler {
namespace {

using proto::timing::Prediction;
using timing::place_of;

constexpr int kMostKernels = 12;
constexpr int kMostWaits = 5;
constexpr int kMostBuffers = 4;
constexpr double kLeastListedShare = 0.005;

// Such as "12.3 us".
std::string scaled(double value, std::string_view unit) {
  for (const auto& [prefix, size] : {std::pair('T', 1e12), {'G', 1e9}, {'M', 1e6}, {'k', 1e3}}) {
    if (value >= size && unit != "s") return fmt::format("{:.4g} {}{}", value / size, prefix, unit);
  }
  for (const char* prefix : {"", "m", "u"}) {
    if (value >= 1 || value == 0) return fmt::format("{:.4g} {}{}", value, prefix, unit);
    value *= 1000;
  }
  return fmt::format("{:.4g} n{}", value, unit);
}

std::string in_bytes(double bytes) {
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (bytes < 1024) return fmt::format("{:.4g} {}", bytes, unit);
    bytes /= 1024;
  }
  return fmt::format("{:.4g} TiB", bytes);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string short_path(const std::string& path) { return std::filesystem::path(path).filename(); }

std::string describe_memory(const Prediction::Memory& memory) {
  std::string text = fmt::format(
      "  HBM          {} of {}: arguments {}, results {}, temporaries {}{}\n",
      in_bytes(timing::peak_bytes(memory)), in_bytes(memory.limit_bytes()),
      in_bytes(memory.argument_bytes()), in_bytes(memory.result_bytes()),
      in_bytes(memory.temporary_bytes()),
      memory.host_bytes() > 0 ? "; " + in_bytes(memory.host_bytes()) + " on the host" : "");
  for (int i = 0; i < std::min(memory.buffers_size(), kMostBuffers); ++i) {
    text += fmt::format("  {:>22}  {}\n", in_bytes(memory.buffers(i).bytes()),
                        memory.buffers(i).description());
  }
  return text;
}

std::string describe_step(const Prediction::Step& step) {
  if (step.seconds() == 0) return "";
  std::string text = fmt::format(
      "\n  step         {} for {}, the longest executable, which ran {} time(s)\n"
      "  products     {} a chip, {} of its peak\n"
      "  transfers    {}, of which {} is exposed\n"
      "  energy       {} on {} chip(s)\n",
      scaled(step.seconds(), "s"), step.name(), step.runs(),
      scaled(step.flops_per_second(), "FLOP/s"), percent(step.flops_utilization()),
      scaled(step.communication_seconds(), "s"), scaled(step.exposed_communication_seconds(), "s"),
      scaled(step.energy_joules(), "J"), step.chips());
  text += describe_memory(step.memory()) +
          "\n        time  share  kind of op, and the longest of them\n";
  for (const Prediction::Step::Kind& kind : step.kinds()) {
    if (kind.seconds() < kLeastListedShare * step.seconds()) break;
    const auto longest = std::ranges::find(step.ops(), kind.kind(), &Prediction::Step::Op::kind);
    text += fmt::format("  {:>10} {:>6}  {}{}\n", scaled(kind.seconds(), "s"),
                        percent(kind.seconds() / step.seconds()), kind.kind(),
                        longest == step.ops().end() ? "" : place_of(longest->source()));
  }
  return text;
}

std::string list_kernels(const Prediction& prediction) {
  if (prediction.kernels().empty()) return "";
  static constexpr std::string_view kRow = "  {:>10} {:>6}  {:<10} {:>6} {:>6} {:>5}  {}\n";
  std::string text =
      '\n' + fmt::format(kRow, "time", "calls", "bound by", "matrix", "HBM", "link", "kernel");
  for (int i = 0; i < std::min(prediction.kernels_size(), kMostKernels); ++i) {
    const Prediction::Kernel& kernel = prediction.kernels(i);
    text +=
        fmt::format(kRow, scaled(kernel.seconds(), "s"), kernel.calls(), kernel.bound_by(),
                    percent(kernel.matrix_utilization()), percent(kernel.memory_utilization()),
                    percent(kernel.link_utilization()), kernel.name() + place_of(kernel.source()));
  }
  if (const int more = prediction.kernels_size() - kMostKernels; more > 0) {
    text += fmt::format("  and {} shorter kernel(s), which --report lists\n", more);
  }
  return text;
}

std::string list_waits(const Prediction& prediction) {
  if (prediction.critical_waits().empty()) return "";
  std::string text = "\n  longest waits on the critical path\n";
  for (int i = 0; i < std::min(prediction.critical_waits_size(), kMostWaits); ++i) {
    const Prediction::Wait& wait = prediction.critical_waits(i);
    const std::string place =
        wait.file().empty() ? "" : fmt::format("{}:{}: ", short_path(wait.file()), wait.line());
    text += fmt::format("  {:>10} {:>5}x  {}{} waits for {}\n", scaled(wait.seconds(), "s"),
                        wait.count(), place, wait.kernel(), wait.awaited());
  }
  return text;
}

}  // namespace

std::string summarise(const Prediction& prediction, const std::string& pod) {
  if (prediction.executions() == 0) {
    return fmt::format("drypod: {}, so there is no time to predict\n",
                       prediction.failed_calls() > 0 ? "every call failed" : "nothing ran");
  }
  std::string text = fmt::format(
      "drypod: predicted for {}, on {} chip(s)\n"
      "  time         {} on the device, and {} of host dispatch for {} call(s)\n"
      "  utilisation  matrix {}, HBM {}, busiest link {}\n"
      "  power        {} in all; a chip peaks at {:.0f} W and {:.0f} C; throttled for {}\n",
      pod, prediction.chips(), scaled(prediction.device_seconds(), "s"),
      scaled(prediction.host_dispatch_seconds(), "s"), prediction.executions(),
      percent(prediction.matrix_utilization()), percent(prediction.memory_utilization()),
      percent(prediction.link_utilization()), scaled(prediction.energy_joules(), "J"),
      prediction.peak_watts(), prediction.peak_celsius(),
      scaled(prediction.throttled_seconds(), "s"));
  text +=
      describe_step(prediction.step()) + list_kernels(prediction) + list_waits(prediction) + '\n';
  for (const std::string& advice : prediction.advice()) text += fmt::format("  {}\n", advice);
  for (const std::string& note : prediction.notes()) text += fmt::format("  {}\n", note);
  return text;
}

}  // namespace drypod::scheduler
