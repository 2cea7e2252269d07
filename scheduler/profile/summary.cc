#include "drypod/scheduler/profile/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "drypod/core/base/text.h"
#include "drypod/core/proto/timing.pb.h"

namespace drypod::scheduler {
namespace {

using proto::timing::Prediction;

constexpr int kMostKernels = 12;
constexpr int kMostWaits = 5;

// Such as "12.3 us".
std::string scaled(double value, std::string_view unit) {
  for (const char* prefix : {"", "m", "u"}) {
    if (value >= 1 || value == 0) return fmt::format("{:.4g} {}{}", value, prefix, unit);
    value *= 1000;
  }
  return fmt::format("{:.4g} n{}", value, unit);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string short_path(const std::string& path) { return std::filesystem::path(path).filename(); }

std::string list_kernels(const Prediction& prediction) {
  static constexpr std::string_view kRow = "  {:>10} {:>6}  {:<10} {:>6} {:>6} {:>5}  {}\n";
  std::string text =
      fmt::format(kRow, "time", "calls", "bound by", "matrix", "HBM", "link", "kernel");
  for (int i = 0; i < std::min(prediction.kernels_size(), kMostKernels); ++i) {
    const Prediction::Kernel& kernel = prediction.kernels(i);
    const std::string place = kernel.source().empty() ? "" : " at " + short_path(kernel.source());
    text += fmt::format(kRow, scaled(kernel.seconds(), "s"), kernel.calls(), kernel.bound_by(),
                        percent(kernel.matrix_utilization()), percent(kernel.memory_utilization()),
                        percent(kernel.link_utilization()), kernel.name() + place);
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
  if (prediction.kernels().empty())
    return "drypod: no kernel ran, so there is no time to predict\n";
  std::string text = fmt::format(
      "drypod: predicted for {}, on {} chip(s)\n"
      "  time         {} on the device, and {} of host dispatch for {} call(s)\n"
      "  utilisation  matrix {}, HBM {}, busiest link {}\n"
      "  power        {} in all; a chip peaks at {:.0f} W and {:.0f} C; throttled for {}\n\n",
      pod, prediction.chips(), scaled(prediction.device_seconds(), "s"),
      scaled(prediction.host_dispatch_seconds(), "s"), prediction.executions(),
      percent(prediction.matrix_utilization()), percent(prediction.memory_utilization()),
      percent(prediction.link_utilization()), scaled(prediction.energy_joules(), "J"),
      prediction.peak_watts(), prediction.peak_celsius(),
      scaled(prediction.throttled_seconds(), "s"));
  text += printable(list_kernels(prediction) + list_waits(prediction)) + '\n';
  for (const std::string& note : prediction.notes()) text += fmt::format("  {}\n", note);
  return text;
}

}  // namespace drypod::scheduler
