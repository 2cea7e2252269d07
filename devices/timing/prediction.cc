#include "drypod/devices/timing/prediction.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "drypod/devices/timing/advice.h"
#include "drypod/devices/timing/module_summary.h"

namespace drypod::timing {
namespace {

using Prediction = proto::timing::Prediction;

constexpr size_t kMostWaits = 10;
// If nothing is busy for this share of a kernel's time, the kernel mostly waits for latencies.
constexpr double kLeastBindingShare = 0.4;
constexpr double kThrottledSlowdown = 1.05;
// Of another core's work.
constexpr double kIdleShare = 0.05;

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

// How long the busiest of each kind of resource was busy.
struct Load {
  double matrix = 0;
  double vector = 0;
  double overhead = 0;
  double memory = 0;
  double link = 0;
  bool is_throttled = false;

  void add(const Stats::ProcessorUse& use, const Spec& spec) {
    const Work& work = use.work;
    const double cycle = ratio(to_seconds(use.busy), static_cast<double>(work.cycles));
    const int64_t other = work.cycles - std::max(work.matrix_cycles, work.vector_cycles);
    matrix = std::max(matrix, cycle * static_cast<double>(work.matrix_cycles));
    vector = std::max(vector, cycle * static_cast<double>(work.vector_cycles));
    overhead = std::max(overhead, cycle * static_cast<double>(other));
    is_throttled |= cycle * spec.clock_hz > kThrottledSlowdown;
  }

  void add(const Channel& channel, int64_t bytes) {
    double& seconds = channel.kind == Channel::Kind::kLink ? link : memory;
    seconds = std::max(seconds, static_cast<double>(bytes) / channel.bytes_per_second);
  }

  std::string bound(double seconds) const {
    using Candidate = std::pair<double, const char*>;
    const std::array<Candidate, 6> candidates{{{kLeastBindingShare * seconds, "latency"},
                                               {memory, "memory"},
                                               {link, "link"},
                                               {matrix, is_throttled ? "throttling" : "matrix"},
                                               {vector, is_throttled ? "throttling" : "vector"},
                                               {overhead, "overhead"}}};
    return std::ranges::max(candidates, {}, &Candidate::first).second;
  }
};

// How long a chip's units of one kind would take over `cycles` together, at the full clock.
double seconds_at_peak(int64_t cycles, const Spec& spec) {
  return static_cast<double>(cycles) / (spec.clock_hz * spec.cores);
}

double seconds_at_peak(int64_t bytes, const Channel& channel) {
  return static_cast<double>(bytes) / channel.peak_bytes_per_second;
}

// Utilisation is that of the main cores.
Work work_of(const Stats::ChipUse& use) {
  Work work;
  for (const auto& [id, processor] : use.processors) {
    if (!Subcore::numbered(id.first)) work += processor.work;
  }
  return work;
}

bool has_idle_core(const Stats::ChipUse& use, const Spec& spec) {
  std::vector<int64_t> cycles(spec.cores);
  for (const auto& [id, processor] : use.processors) {
    if (id.first < spec.cores) cycles[id.first] += processor.work.cycles;
  }
  const auto [least, most] = std::ranges::minmax(cycles);
  return static_cast<double>(least) < kIdleShare * static_cast<double>(most);
}

void describe(const Stats::Kernel& kernel, const Simulator& simulator, Prediction::Kernel& row) {
  const auto& [chip, use] = *std::ranges::max_element(
      kernel.chips, {}, [](const auto& each) { return each.second.time; });
  const Spec& spec = simulator.hardware().spec(chip);
  const double seconds = to_seconds(use.time);
  const Label& label = simulator.timeline().label_of(kernel.label);
  const Work work = work_of(use);
  row.set_name(kernel.name);
  if (!label.file.empty()) row.set_source(fmt::format("{}:{}", label.file, label.line));
  row.set_calls(static_cast<double>(use.calls));
  row.set_chips(std::max(static_cast<int32_t>(kernel.chips.size()), kernel.represented_chips));
  row.set_seconds(seconds);
  row.set_flops(static_cast<double>(work.flops));
  row.set_matrix_utilization(ratio(seconds_at_peak(work.matrix_cycles, spec), seconds));
  row.set_vector_utilization(ratio(seconds_at_peak(work.vector_cycles, spec), seconds));

  // A transfer may outlast the kernel that starts it.
  const auto share = [&](int64_t bytes, const Channel& channel) {
    return std::min(ratio(seconds_at_peak(bytes, channel), seconds), 1.0);
  };
  Load load;
  for (const auto& [id, processor] : use.processors) load.add(processor, spec);
  for (const auto& [channel, bytes] : kernel.bytes) {
    load.add(*channel, bytes);
    if (channel->kind == Channel::Kind::kLink) {
      row.set_link_utilization(std::max(row.link_utilization(), share(bytes, *channel)));
    } else if (channel->kind == Channel::Kind::kMemory && channel->chip == chip) {
      row.set_memory_bytes(static_cast<double>(bytes));
      row.set_memory_utilization(share(bytes, *channel));
    }
  }
  row.set_bound_by(load.bound(seconds));
  row.set_has_idle_core(!simulator.hardware().is_tile(chip) && has_idle_core(use, spec));
}

void add_kernels(const Simulator& simulator, Prediction& prediction) {
  std::vector<Prediction::Kernel> rows;
  for (const Stats::Kernel& kernel : simulator.stats().kernels) {
    describe(kernel, simulator, rows.emplace_back());
  }
  add_priced_kernels(simulator.stats(), rows);
  std::ranges::stable_sort(rows, std::greater<>(), &Prediction::Kernel::seconds);
  prediction.mutable_kernels()->Add(rows.begin(), rows.end());
}

// Sums are of whole numbers, or in order of chips, so that they come out the same in every run.
void add_utilization(const Simulator& simulator, Prediction& prediction) {
  struct Busy {
    int64_t matrix_cycles = 0;
    double memory_seconds = 0;
  };
  std::map<ChipId, Busy> chips;
  std::unordered_map<const Channel*, int64_t> carried;
  for (const Stats::Kernel& kernel : simulator.stats().kernels) {
    for (const auto& [chip, use] : kernel.chips)
      chips[chip].matrix_cycles += work_of(use).matrix_cycles;
    for (const auto& [channel, bytes] : kernel.bytes) carried[channel] += bytes;
  }
  double link = 0;
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): the order changes nothing.
  for (const auto& [channel, bytes] : carried) {
    const double seconds = seconds_at_peak(bytes, *channel);
    if (channel->kind == Channel::Kind::kLink) link = std::max(link, seconds);
    if (channel->kind == Channel::Kind::kMemory) chips[channel->chip].memory_seconds = seconds;
  }
  const Stats::FurtherUse& further = simulator.stats().further;
  double matrix = further.matrix_seconds;
  double memory = further.memory_seconds;
  for (const ChipId chip : simulator.stats().module_chips) chips.try_emplace(chip);
  for (const auto& [chip, busy] : chips) {
    matrix += seconds_at_peak(busy.matrix_cycles, simulator.hardware().spec(chip));
    memory += busy.memory_seconds;
  }
  const double chip_seconds = prediction.device_seconds() * static_cast<double>(chips.size());
  prediction.set_chips(static_cast<int32_t>(chips.size()));
  prediction.set_matrix_utilization(ratio(matrix, chip_seconds));
  prediction.set_memory_utilization(ratio(memory, chip_seconds));
  prediction.set_link_utilization(
      std::min(ratio(link + further.link_seconds, prediction.device_seconds()), 1.0));
}

void add_waits(const Simulator& simulator, Prediction& prediction) {
  const Stats& stats = simulator.stats();
  std::vector<Prediction::Wait> rows;
  for (const auto& [id, wait] : stats.critical_waits) {
    const Label& label = simulator.timeline().label_of(id);
    Prediction::Wait& row = rows.emplace_back();
    row.set_kernel(stats.kernels[label.kernel].name);
    row.set_file(label.file);
    row.set_line(label.line);
    row.set_awaited(label.name);
    row.set_count(static_cast<double>(wait.count));
    row.set_seconds(to_seconds(wait.time));
  }
  add_priced_waits(stats, rows);
  std::ranges::stable_sort(rows, std::greater<>(), &Prediction::Wait::seconds);
  rows.resize(std::min(rows.size(), kMostWaits));
  prediction.mutable_critical_waits()->Add(rows.begin(), rows.end());
}

void add_power(const Simulator& simulator, Prediction& prediction) {
  Governor::Totals all{.joules = simulator.stats().further.joules};
  for (ChipId chip = 0; chip < simulator.hardware().pod().devices(); ++chip) {
    const Governor* const governor = simulator.find_governor(chip);
    if (governor == nullptr && simulator.stats().module_chips.contains(chip)) {
      all.joules += simulator.hardware().spec(chip).idle_watts() * to_seconds(simulator.now());
    }
    if (governor == nullptr) continue;
    const Governor::Totals& totals = governor->totals();
    all = {all.joules + totals.joules, std::max(all.peak_watts, totals.peak_watts),
           std::max(all.peak_celsius, totals.peak_celsius),
           std::max(all.throttled, totals.throttled)};
  }
  prediction.set_energy_joules(all.joules);
  prediction.set_peak_watts(all.peak_watts);
  prediction.set_peak_celsius(all.peak_celsius);
  prediction.set_throttled_seconds(to_seconds(all.throttled));
}

}  // namespace

void predict(const Simulator& simulator, Prediction& prediction) {
  const Stats& stats = simulator.stats();
  prediction.set_device_seconds(to_seconds(stats.device_time));
  prediction.set_host_dispatch_seconds(to_seconds(stats.host_time));
  prediction.set_total_seconds(to_seconds(simulator.now()));
  prediction.set_executions(static_cast<double>(stats.executions));
  add_utilization(simulator, prediction);
  add_kernels(simulator, prediction);
  add_waits(simulator, prediction);
  add_power(simulator, prediction);

  prediction.set_step_seconds(to_seconds(stats.longest_execution));
  prediction.set_failed_calls(static_cast<double>(stats.failed_executions));

  if (stats.failed_executions > 0) {
    prediction.add_notes(
        fmt::format("{} call(s) failed, and count for nothing here.", stats.failed_executions));
  }
  add_step(simulator, prediction);
  advise(prediction);
  prediction.add_notes(
      "Times come from a model. Power, temperature and throttling are estimated: only TPU v4's 90, "
      "170 and 192 W and "
      "Tenstorrent's board power are published.");
  if (stats.forced_waits > 0) {
    prediction.add_notes(fmt::format(
        "{} wait(s) had no signal within the profile, and were let go.", stats.forced_waits));
  }
  if (simulator.timeline().is_summarised()) {
    prediction.add_notes("The timeline is summarised; these figures are not.");
  }
}

}  // namespace drypod::timing
