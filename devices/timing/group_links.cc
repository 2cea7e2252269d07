#include "drypod/devices/timing/group_links.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "drypod/devices/timing/network.h"

namespace drypod::timing {

using Collective = proto::Module::Collective;

GroupLinks::GroupLinks(const Hardware& hardware, std::span<const ChipId> chips, int size,
                       bool are_pairs)
    : hardware_(hardware),
      spec_(hardware.spec(chips.front())),
      members_(size),
      efficiency_(spec_.xla.link_efficiency()) {
  const Pod& pod = hardware.pod();
  if (!are_pairs && pod.island_of(chips[0]) != pod.island_of(chips[size - 1])) {
    carriers_ = 1U << kBetweenSlices;
    latency_ = spec_.network_latency_seconds * (members_ - 1);
    seconds_to_gather_ = 1 / spec_.network_bytes_per_second;
    seconds_to_exchange_ = seconds_to_gather_ * (members_ - 1) / members_;
  } else if (are_pairs || !take_box(chips.first(size))) {
    take_routes(chips, size, are_pairs);
  }
}

// A group that is a box of the torus uses all of its axes at once. An axis is a ring if the group
// goes all the way round it, and then has two directions. Members that are `stride` apart share
// their links with that many groups, and the devices of one physical chip share theirs.
bool GroupLinks::take_box(std::span<const ChipId> group) {
  const Pod& pod = hardware_.pod();
  const Island& island = pod.islands()[pod.island_of(group[0])];
  std::array<std::set<int>, 3> places;
  std::set<int> dies;
  for (const ChipId chip : group) {
    for (int axis = 0; axis < 3; ++axis) places[axis].insert(pod.coords(chip)[axis]);
    dies.insert(pod.core_on_chip(chip));
  }
  const size_t box = places[0].size() * places[1].size() * places[2].size();
  if (box * dies.size() != group.size()) return false;
  if (box == 1) {
    carriers_ = 1U << kBetweenDies;
    latency_ = spec_.links.hop_seconds();
    seconds_to_gather_ =
        1 / (std::max(spec_.links.die_bytes_per_second(), spec_.links.bytes_per_second()) *
             efficiency_);
    seconds_to_exchange_ = seconds_to_gather_ / 2;
    return true;
  }

  const double link = spec_.links.bytes_per_second() * efficiency_ / island.spec.devices_per_chip;
  double rate = 0;
  for (int axis = 0; axis < island.topology.size(); ++axis) {
    const auto count = static_cast<double>(places[axis].size());
    if (count == 1) continue;
    const double span = *places[axis].rbegin() - *places[axis].begin();
    const double stride = span / (count - 1);
    const bool is_ring = wraps(island.topology, axis, spec_.links) &&
                         count * stride >= static_cast<double>(island.topology[axis]);
    const double axis_rate = link * (is_ring ? 2 : 1) / stride;
    rate += axis_rate * static_cast<double>(dies.size());
    // Half of the members send half of what they hold across the middle.
    seconds_to_exchange_ = std::max(seconds_to_exchange_, count / 4 / axis_rate);
    latency_ += spec_.links.hop_seconds() * (is_ring ? count * stride / 2 : span);
    carriers_ |= 1U << axis;
  }
  members_ = static_cast<double>(box);
  seconds_to_gather_ = 1 / rate;
  return true;
}

// Any other group is a ring in the order of its members, and half of the data goes each way round.
// The link that most routes cross sets the pace.
void GroupLinks::take_routes(std::span<const ChipId> chips, int size, bool are_pairs) {
  const Pod& pod = hardware_.pod();
  Network network(hardware_);
  std::map<const Channel*, double> seconds;
  const auto send = [&](ChipId from, ChipId to, double share) {
    const Route route = network.route({from}, {to});
    for (const Channel* channel : route.channels) {
      if (channel->kind != Channel::Kind::kLink) continue;
      seconds_to_gather_ =
          std::max(seconds_to_gather_,
                   seconds[channel] += share / (channel->peak_bytes_per_second * efficiency_));
    }
    latency_ = std::max(latency_, to_seconds(route.link_latency));
    const bool is_far = pod.island_of(from) != pod.island_of(to);
    carriers_ |= is_far ? 1U << kBetweenSlices : 0;
    for (int axis = 0; axis < 3 && !is_far; ++axis) {
      carriers_ |= pod.coords(from)[axis] != pod.coords(to)[axis] ? 1U << axis : 0;
    }
  };
  for (size_t first = 0; first < chips.size(); first += size) {
    const std::span<const ChipId> group = chips.subspan(first, size);
    if (are_pairs) send(group[0], group[1], 1);
    for (int i = 0; i < size && !are_pairs; ++i) {
      send(group[i], group[(i + 1) % size], 0.5);
      send(group[(i + 1) % size], group[i], 0.5);
    }
  }
  if (carriers_ == 0) carriers_ = 1U << kBetweenDies;
  if (!are_pairs) latency_ *= members_ / 2;
  seconds_to_exchange_ = seconds_to_gather_ * members_ / 4;
}

Price GroupLinks::price(const Collective& collective) const {
  double received = collective.bytes();
  if (collective.kind() != Collective::PERMUTE) received *= (members_ - 1) / members_;
  if (collective.kind() == Collective::ALL_REDUCE) {
    // It scatters the sum among all members, and gathers as much of it as each is to keep.
    received +=
        collective.bytes() * std::max(1.0 / std::max(collective.shares(), 1) - 1 / members_, 0.0);
  }
  const double streaming = collective.kind() == Collective::ALL_TO_ALL
                               ? collective.bytes() * seconds_to_exchange_
                               : received * seconds_to_gather_;
  const int phases =
      collective.kind() == Collective::ALL_REDUCE && collective.shares() <= 1 ? 2 : 1;
  return {.load = {.seconds = spec_.xla.collective_seconds() + phases * latency_ + streaming,
                   .memory_bytes = 2 * received},
          .carriers = carriers_,
          .link_bytes = received,
          .link_seconds = streaming * efficiency_};
}

}  // namespace drypod::timing
