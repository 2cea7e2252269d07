#include "drypod/scheduler/profile/planes.h"

#include <fmt/format.h>

#include <utility>

#include "drypod/scheduler/profile/op_figures.h"

namespace drypod::scheduler {
namespace {

using timing::Track;

constexpr int64_t kRowsOfProcessor = 1000;
constexpr int64_t kMostProcessors = 8;

// Summarised scopes may cross those that held them, so each depth then has its own row.
std::pair<int64_t, std::string> row_for(const Track& track, bool is_tile, bool is_summarised) {
  switch (track.kind) {
    case Track::kHost:
      return {1, "Calls"};
    case Track::kExecutions:
      return {1, "Steps"};
    case Track::kDispatches:
      return {2, "XLA Modules"};
    case Track::kKernels:
      return {3, "XLA Ops"};
    case Track::kAsynchronous:
      return {8 + track.lane, "Async XLA Ops"};
    case Track::kScopes:
      if (is_summarised && track.lane > 0) {
        return {100 + track.lane, fmt::format("XLA TraceMe, depth {}", track.lane)};
      }
      return {6, "XLA TraceMe"};
    case Track::kWaits:
      return {17, is_tile ? "Waits" : "Tensor Core Sync Flag"};
    case Track::kArrivals:
      return {19, "DMA arrivals"};
    case Track::kTransfers:
      return {20 + track.lane, fmt::format("DMA {}", track.lane)};
    case Track::kThrottle:
      break;
  }
  return {40, "Power Throttle"};
}

// The scalar subcore's rows come first, and then those of each vector subcore.
std::pair<int64_t, std::string> row_for(const Track& track, timing::Subcore subcore,
                                        bool is_summarised) {
  auto [id, name] = row_for(track, true, is_summarised);
  if (track.kind == Track::kExecutions) return {id, "Sparse Core Steps"};
  if (track.kind == Track::kDispatches) return {id, "Sparse Core Modules"};
  if (track.kind == Track::kKernels) return {id, "Sparse Core Ops"};
  if (subcore.vector == timing::Subcore::kScalar) return {id, "Scalar subcore " + name};
  return {id + kRowsOfProcessor * (1 + subcore.vector),
          fmt::format("Subcore {} {}", subcore.vector, name)};
}

// A SparseCore gets a plane only if it ran, and is named after its chip's first TensorCore.
void add_sparse_cores(const timing::Timeline& timeline, std::span<const size_t> first_plane,
                      std::vector<Plane>& planes) {
  std::map<std::pair<ChipId, int32_t>, Plane> added;
  const auto add_row = [&](Plane& plane, const Track& track, timing::Subcore subcore) {
    const auto line = timeline.lines().find(track);
    if (line == timeline.lines().end() || line->second.spans.empty()) return;
    auto [id, name] = row_for(track, subcore, timeline.is_summarised());
    plane.rows[id].name = std::move(name);
    plane.rows[id].lines.push_back(&line->second);
  };
  for (const auto& [track, line] : timeline.lines()) {
    const std::optional<timing::Subcore> subcore = timing::Subcore::numbered(track.core);
    if (!subcore) continue;
    Plane& plane = added[{track.chip, subcore->sparse_core}];
    if (plane.name.empty()) {
      plane = {fmt::format("{} SparseCore {}", planes[first_plane[track.chip]].name,
                           subcore->sparse_core),
               track.chip};
      add_row(plane, {.chip = track.chip, .kind = Track::kExecutions}, {});
    }
    add_row(plane, track, *subcore);
  }
  for (auto& [core, plane] : added) planes.push_back(std::move(plane));
}

void add_graphs(const timing::Simulator& simulator, const PowerTracks& tracks, Plane& plane) {
  const timing::Governor* const governor = simulator.find_governor(plane.chip);
  if (governor == nullptr) return;
  const timing::Governor::Meters& meters = governor->meters();
  const auto add = [&](std::string title, const char* series, const timing::Meter& meter,
                       timing::Time window = 0) {
    plane.graphs.push_back({std::move(title), series, meter.samples(simulator.now(), window)});
  };
  // Each power level averages over ten times as long as the one before.
  timing::Time window =
      timing::from_seconds(simulator.hardware().spec(plane.chip).power.firmware_period_seconds());
  for (int level = 1; level <= 4; ++level, window *= 10) {
    if (level == 1 ? tracks.level == 0 : !tracks.power_levels) continue;
    add(fmt::format("VDD Core FW Power Meter PL{}(W)", level), "power", meters.core_watts, window);
    add(fmt::format("HBM FW Power Meter PL{}(W)", level), "power", meters.memory_watts, window);
  }
  if (tracks.level == PowerTracks::kHighestLevel) {
    add("VDD Core SPI Sampler Power Meter(W)", "Power", meters.sampled_core_watts);
    add("HBM SPI Sampler Power Meter(W)", "Power", meters.sampled_memory_watts);
  }
  if (tracks.thermal) {
    add("Compute Die FW Max Temperature(C)", "temperature", meters.core_celsius);
    add("HBM FW Max Temperature(C)", "temperature", meters.memory_celsius);
  }
  if (tracks.throttle) add("VDD Core FW Throttle(%)", "throttle %", meters.throttle_percent);
}

}  // namespace

std::vector<Plane> lay_out(const timing::Simulator& simulator, const PowerTracks& tracks) {
  const timing::Hardware& hardware = simulator.hardware();
  std::vector<Plane> planes{{"/device:CUSTOM:Host dispatch", kHostDevice}};
  std::vector<size_t> first_plane;  // by chip, and then the end
  int numbers = 0;
  for (ChipId chip = 0; chip < hardware.pod().devices(); ++chip) {
    const int cores = hardware.is_tile(chip) ? 1 : hardware.spec(chip).cores;
    const int first_number = std::exchange(numbers, numbers + cores);
    first_plane.push_back(planes.size());
    if (simulator.stats().module_chips.contains(chip) && simulator.find_governor(chip) == nullptr)
      continue;
    for (int core = 0; core < cores; ++core) {
      planes.push_back({fmt::format("/device:TPU:{}", first_number + core), chip});
    }
    add_graphs(simulator, tracks, planes[first_plane.back()]);
  }
  first_plane.push_back(planes.size());

  for (const auto& [track, line] : simulator.timeline().lines()) {
    if (line.spans.empty() || (track.kind == Track::kThrottle && !tracks.throttle)) continue;
    if (timing::Subcore::numbered(track.core)) continue;
    const bool is_host = track.chip == kHostDevice;
    const bool is_tile = !is_host && hardware.is_tile(track.chip);
    auto [id, name] = row_for(track, is_tile, simulator.timeline().is_summarised());
    if (is_tile && track.kind >= Track::kScopes) {
      id += kRowsOfProcessor * (1 + track.core * kMostProcessors + track.processor);
      name = fmt::format("Core {}.{} {}", track.core, track.processor, name);
    }

    size_t first = is_host ? 0 : first_plane[track.chip];
    size_t count = 1;
    if (track.kind == Track::kExecutions || track.kind == Track::kDispatches) {
      count = first_plane[track.chip + 1] - first;
    } else if (!is_tile && track.core > 0) {
      first += track.core;
    }
    for (size_t plane = first; plane < first + count; ++plane) {
      Plane::Row& row = planes.at(plane).rows[id];
      row.name = name;
      row.lines.push_back(&line);
    }
  }
  add_sparse_cores(simulator.timeline(), first_plane, planes);
  return planes;
}

std::string title_of(Track::Kind kind, const timing::Label& label) {
  if (kind == Track::kDispatches) return fmt::format("{}({})", label.name, program_of(label));
  return kind == Track::kWaits ? "Wait for " + label.name : label.name;
}

}  // namespace drypod::scheduler
