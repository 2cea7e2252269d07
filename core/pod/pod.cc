#include "drypod/core/pod/pod.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>
#include <utility>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

constexpr int64_t kBeyondAnyPod = 1 << 20;  // and small enough to cube
constexpr size_t kMostIslands = 16;

[[noreturn]] void refuse(std::string_view name, std::string_view reason) {
  throw InputError(fmt::format("bad pod {}: {}\n\n{}", in_quotes(name), reason, describe_pods()));
}

// Reads "8" or "2x2x2". Returns nothing unless all of the text is positive numbers.
Dims parse_sizes(std::string_view text) {
  Dims sizes;
  for (const std::string_view part : split(text, 'x')) {
    const int64_t size = parse_count(part).value_or(0);
    if (size == 0 || sizes.size() == 3) return {};
    sizes.push_back(std::min(size, kBeyondAnyPod));
  }
  return sizes;
}

// The box of `chips` that is nearest to a cube. Its sides are ordered as in Cloud TPU names:
// rising, but with sides of 1 last.
Dims compact_topology(int64_t chips, int rank) {
  std::array<int64_t, 3> best{chips, 1, 1};
  for (int64_t x = 1; x == 1 || (rank == 3 && x * x * x <= chips); ++x) {
    for (int64_t y = x; x * y * y <= chips; ++y) {
      const int64_t z = chips / (x * y);
      if (x * y * z == chips && x + y + z < best[0] + best[1] + best[2]) best = {z, y, x};
    }
  }
  const std::span sides(best.data(), rank);
  std::ranges::sort(sides, {}, [](int64_t side) { return std::pair(side == 1, side); });
  Dims topology;
  for (const int64_t side : sides) topology.push_back(side);
  return topology;
}

Island parse_island(std::string_view name, std::string_view lower,
                    const std::vector<ChipSpec>& chips) {
  const size_t split = lower.find_first_of(":-");
  const std::string_view kind = lower.substr(0, split);

  const auto spec = std::ranges::find_if(chips, [&](const ChipSpec& chip) {
    return chip.name == kind || std::ranges::count(chip.aliases, kind) > 0;
  });
  if (spec == chips.end()) refuse(name, describe_unknown_chip(kind, chips));
  if (split == std::string_view::npos) refuse(name, fmt::format("give a size, as in {}:4", kind));

  Dims sizes = parse_sizes(lower.substr(split + 1));
  if (sizes.empty()) refuse(name, "the size must be a number of chips or a topology");
  if (lower[split] == '-') {
    if (sizes.size() > 1 || sizes[0] % spec->cloud_units_per_chip != 0) {
      refuse(name, fmt::format("a Cloud name ends in one number, a multiple of {}",
                               spec->cloud_units_per_chip));
    }
    sizes[0] /= spec->cloud_units_per_chip;
  }
  if (sizes.product() > spec->largest_pod_chips) {
    refuse(name, fmt::format("a {} pod has at most {} chips", spec->name, spec->largest_pod_chips));
  }
  if (sizes.size() == 1) return {*spec, compact_topology(sizes[0], spec->topology_rank)};
  if (sizes.size() > spec->topology_rank && sizes.back() == 1) sizes.pop_back();
  if (sizes.size() > spec->topology_rank) {
    refuse(name, fmt::format("a {} topology has {} axes", spec->name, spec->topology_rank));
  }
  if (sizes.size() < spec->topology_rank) sizes.push_back(1);
  return {*spec, sizes};
}

}  // namespace

Pod Pod::parse(std::string_view name, const std::vector<ChipSpec>& own_chips) {
  std::string lower = lower_case(name);
  std::erase_if(lower, [](unsigned char letter) { return std::isspace(letter) != 0; });
  std::vector<ChipSpec> chips = own_chips;
  for (ChipSpec& chip : known_chips()) chips.push_back(std::move(chip));

  Pod pod;
  for (size_t start = 0; start <= lower.size();) {
    const size_t end = std::min(lower.find('+', start), lower.size());
    Island island = parse_island(name, std::string_view(lower).substr(start, end - start), chips);
    if (!pod.islands_.empty()) island.first = pod.devices();
    pod.islands_.push_back(std::move(island));
    if (pod.islands_.size() > kMostIslands) {
      refuse(name, fmt::format("a pod has at most {} islands", kMostIslands));
    }
    start = end + 1;
  }
  return pod;
}

std::string Pod::name() const {
  std::string text;
  for (const Island& island : islands_) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : "+", island.spec.name,
                        fmt::join(island.topology, "x"));
  }
  return text;
}

int Pod::island_of(ChipId device) const {
  int index = 0;
  while (index + 1 < std::ssize(islands_) && islands_[index + 1].first <= device) ++index;
  return index;
}

std::array<int, 3> Pod::coords(ChipId device) const {
  const Island& island = islands_[island_of(device)];
  std::array<int, 3> place{};
  int64_t chip = (device - island.first) / island.spec.devices_per_chip;
  for (int axis = 0; axis < island.topology.size(); ++axis) {
    place.at(axis) = static_cast<int>(chip % island.topology[axis]);
    chip /= island.topology[axis];
  }
  return place;
}

int Pod::core_on_chip(ChipId device) const {
  const Island& island = islands_[island_of(device)];
  return (device - island.first) % island.spec.devices_per_chip;
}

std::string describe_pods() {
  static constexpr std::string_view kRow = "{:<11}{:<15}{:<14}{:<11}{:<11}{}\n";
  std::string text = fmt::format(kRow, "chip", "devices/chip", "cores/device", "SRAM/core",
                                 "max chips", "eight chips");
  for (const ChipSpec& chip : known_chips()) {
    const std::string names = fmt::format("{0}:8, {0}:{1}, {0}-{2}", chip.name,
                                          fmt::join(compact_topology(8, chip.topology_rank), "x"),
                                          8 * chip.cloud_units_per_chip);
    text += fmt::format(kRow, chip.name, chip.devices_per_chip, chip.cores_per_device,
                        describe_bytes(chip.vmem_bytes_per_core), chip.largest_pod_chips, names);
  }
  return text +
         "\nName a pod as CHIP:COUNT, as CHIP:TOPOLOGY, or by its Cloud name.\n"
         "Join several with +, as in v5p:4+v6e:4.";
}

}  // namespace drypod
