#include "drypod/launcher/job/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "drypod/core/base/files.h"
#include "drypod/scheduler/runtime/executor.h"

namespace drypod::launcher {
namespace {

constexpr double kLongestTimeout = 1e7;
constexpr int64_t kLargestChipFile = 1 << 20;

using scheduler::PowerTracks;
using scheduler::ProfileOptions;

// The other names are those of XProf's and MaxText's options.
std::vector<Flag> flags_of(ProfileOptions& profile) {
  return {{"--profile", "DIR", "Predict time and power, and write them here for XProf and Perfetto",
           &profile.directory},
          {"--predict", "", "Predict time and power, for the terminal and the report only",
           &profile.predicts},
          {"--power-trace-level,--tpu-power-trace-level", "0|1|2",
           "Power tracks in a profile: none, normal, or the finer sampler too",
           &profile.tracks.level, 0, PowerTracks::kHighestLevel},
          {"--fw-throttle-events,--e2e-enable-fw-throttle-event,--tpu-e2e-enable-fw-throttle-event",
           "", "Throttling tracks in a profile", &profile.tracks.throttle},
          {"--fw-power-level-events,--e2e-enable-fw-power-level-event,"
           "--tpu-e2e-enable-fw-power-level-event",
           "", "Power-level tracks in a profile", &profile.tracks.power_levels},
          {"--fw-thermal-events,--e2e-enable-fw-thermal-event,--tpu-e2e-enable-fw-thermal-event",
           "", "Temperature tracks in a profile", &profile.tracks.thermal}};
}

}  // namespace

std::vector<Flag> Options::flags() {
  std::vector<Flag> all{
      {"--pod", "POD", "The pod to emulate: v5p:8, v5p-16 or wormhole:2x4", &pod},
      {"--chip-file", "FILE", "A chip of your own, for the pod to name; may be repeated",
       &chip_files},
      {"--checks", "on|off|strict", "Default on; strict makes warnings errors", &checks},
      {"--threads", "N", "Threads a host; default, its share of the machine", &threads, 1,
       scheduler::kMostThreads},
      {"--report", "FILE", "Also write the findings here, as JSON", &report},
      {"--ignore", "KIND@FILE:LINE", "Silences a known finding; may be repeated", &ignore},
      {"--gang-timeout", "SECONDS",
       "How long chips wait for the rest of their mesh to call a kernel; default 30, or 600 with "
       "--multi-controller",
       &gang_timeout, 1e-3, kLongestTimeout},
      {"--record", "FILE.binpb", "Save a script's kernel calls as a program", &record},
      {"--legacy-sync", "DEVICES",
       "Hand these chips (0-3, all, host) one command at a time, for debugging", &legacy_sync}};
  std::ranges::move(cluster.flags(), std::back_inserter(all));
  std::ranges::move(flags_of(profile), std::back_inserter(all));
  return all;
}

CheckMode Options::check_mode() const {
  if (checks == "off") return CheckMode::kOff;
  return checks == "strict" ? CheckMode::kStrict : CheckMode::kOn;
}

Pod Options::parse_pod() const {
  std::vector<ChipSpec> chips;
  chips.reserve(chip_files.size());
  for (const std::string& file : chip_files) {
    chips.push_back(parse_chip(read_text_file(file, kLargestChipFile), file));
  }
  return Pod::parse(pod, chips);
}

std::vector<std::string> Options::to_arguments() const {
  Options given = *this;
  Options defaults;
  const std::vector<Flag> flags = given.flags();
  const std::vector<Flag> default_flags = defaults.flags();
  std::vector<std::string> arguments;
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string name = flags[i].name.substr(0, flags[i].name.find(','));
    const auto spell = [&]<typename Value>(Value* value) {
      if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
        for (const std::string& item : *value)
          arguments.push_back(fmt::format("{}={}", name, item));
      } else if (*value != *std::get<Value*>(default_flags[i].value)) {
        arguments.push_back(fmt::format("{}={}", name, *value));
      }
    };
    std::visit(spell, flags[i].value);
  }
  if (seed) arguments.push_back(fmt::format("--seed={}", *seed));
  return arguments;
}

}  // namespace drypod::launcher
