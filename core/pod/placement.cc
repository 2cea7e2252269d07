#include "drypod/core/pod/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>

#include "drypod/core/base/text.h"

namespace drypod {
namespace {

constexpr int kAxes = 3;
constexpr int kMostRanges = 4;

// The bounding box of some chips of one island.
struct Box {
  Box(const Pod& pod, std::span<const ChipId> chips) : low(pod.coords(chips[0])), high(low) {
    for (const ChipId chip : chips) {
      const std::array<int, kAxes> place = pod.coords(chip);
      for (int axis = 0; axis < kAxes; ++axis) {
        low[axis] = std::min(low[axis], place[axis]);
        high[axis] = std::max(high[axis], place[axis]);
      }
    }
  }

  int side(int axis) const { return high[axis] - low[axis] + 1; }

  std::array<int, kAxes> low;
  std::array<int, kAxes> high;
};

bool share_an_island(const Pod& pod, std::span<const ChipId> chips) {
  const auto [least, most] = std::ranges::minmax(chips);
  return pod.island_of(least) == pod.island_of(most);
}

struct Cut {
  int axis;
  int slabs;
};

// Prefers the longest axis whose length shares a factor with the number of hosts, since that can be
// cut between whole layers; otherwise halves the longest axis. Ties go to the axis that varies
// slowest, which keeps ids consecutive.
Cut choose_cut(const Box& box, int hosts) {
  const auto merit = [&](int axis) {
    return std::pair(std::gcd(box.side(axis), hosts) > 1, box.side(axis));
  };
  int best = 0;
  for (int axis = 1; axis < kAxes; ++axis) {
    if (merit(axis) >= merit(best)) best = axis;
  }
  if (!merit(best).first) return {best, 2};
  int slabs = 2;
  while (std::gcd(box.side(best), hosts) % slabs != 0) ++slabs;
  return {best, slabs};
}

// Recursive bisection. Host h is to own `all[starts[h]]` up to `all[starts[h + 1]]`, and this
// orders the chips of the hosts [first, last). It sorts them along one axis, divides the hosts into
// equal groups, which cuts the box into slabs, and repeats for each slab. Chips of several islands
// are divided by id.
void arrange(const Pod& pod, std::span<ChipId> all, std::span<const size_t> starts, HostId first,
             HostId last) {
  const std::span<ChipId> chips = all.subspan(starts[first], starts[last] - starts[first]);
  std::ranges::sort(chips);
  if (last - first < 2) return;
  Cut cut{.slabs = 2};
  if (!chips.empty() && share_an_island(pod, chips)) {
    cut = choose_cut(Box(pod, chips), last - first);
    std::ranges::stable_sort(chips, {}, [&](ChipId chip) { return pod.coords(chip)[cut.axis]; });
  }
  const auto edge = [&](int slab) { return first + (last - first) * slab / cut.slabs; };
  for (int slab = 0; slab < cut.slabs; ++slab)
    arrange(pod, all, starts, edge(slab), edge(slab + 1));
}

}  // namespace

Placement::Placement(const Pod& pod, int hosts) : hosts_(pod.devices()) {
  std::vector<size_t> starts(hosts + 1);
  for (HostId host = 0; host <= hosts; ++host) {
    starts[host] = (hosts_.size() * host + hosts - 1) / hosts;
  }
  std::vector<ChipId> order(hosts_.size());
  std::iota(order.begin(), order.end(), 0);
  arrange(pod, order, starts, 0, hosts);
  for (HostId host = 0; host < hosts; ++host) {
    chips_.emplace_back(order.data() + starts[host], order.data() + starts[host + 1]);
    for (const ChipId chip : chips_.back()) hosts_[chip] = host;
  }
}

std::string describe_block(const Pod& pod, const std::vector<ChipId>& chips) {
  std::string ranges = describe_chips(chips);
  if (std::ranges::count(ranges, ',') < kMostRanges || !share_an_island(pod, chips)) return ranges;
  const Box box(pod, chips);
  std::vector<std::string> sides(kAxes);
  for (int axis = 0; axis < kAxes; ++axis) {
    sides[axis] = fmt::format("{} {}", "xyz"[axis], box.low[axis]);
    if (box.side(axis) > 1) sides[axis] += fmt::format("-{}", box.high[axis]);
  }
  return fmt::format("{} chips in {}", chips.size(), fmt::join(sides, ", "));
}

}  // namespace drypod
