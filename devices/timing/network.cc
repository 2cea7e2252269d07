#include "drypod/devices/timing/network.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace drypod::timing {
namespace {

// Signed hops along one axis.
int distance(int from, int to, int length, bool is_ring) {
  if (!is_ring) return to - from;
  const int upwards = (to - from + length) % length;
  return 2 * upwards <= length ? upwards : upwards - length;
}

}  // namespace

bool wraps(const Dims& topology, int axis, const Spec::Links& links) {
  const auto fits = [&](int64_t length) {
    return links.wrap_multiple() > 0 && length % links.wrap_multiple() == 0;
  };
  return links.wrap_together() ? std::ranges::all_of(topology, fits) : fits(topology[axis]);
}

Route Network::route(Place from, Place to, bool repeats_source) {
  const Spec::Memory& memory = hardware_.spec(from.chip).memory;
  const bool uses_main_memory = from.core == kMainMemory || to.core == kMainMemory;
  Route route{.latency = from_seconds(uses_main_memory ? memory.latency_seconds()
                                                       : memory.core_latency_seconds()),
              .burst_bytes = memory.burst_bytes()};
  if (!repeats_source) add_end(from, kCoreOut, route);
  add_links(from.chip, to.chip, route);
  add_end(to, kCoreIn, route);
  return route;
}

Time Network::signal_latency(Place from, Place to) {
  if (from == to) return 0;
  Route route;
  add_links(from.chip, to.chip, route);
  return from_seconds(hardware_.spec(from.chip).memory.core_latency_seconds()) + route.link_latency;
}

void Network::add_end(Place place, Port core_port, Route& route) {
  const Spec& spec = hardware_.spec(place.chip);
  const Spec::Memory& memory = spec.memory;
  const bool is_main = place.core == kMainMemory;
  const bool is_stream =
      Subcore::numbered(place.core).value_or(Subcore()).vector != Subcore::kScalar;
  const double port_rate =
      is_stream ? spec.sparse_core.stream_bytes_per_second() : memory.core_bytes_per_second();
  const Channel unused =
      is_main ? Channel{Channel::Kind::kMemory, place.chip, memory.bytes_per_second(),
                        memory.bytes_per_second() * memory.efficiency(),
                        spec.power.memory_watts() / memory.bytes_per_second()}
              : Channel{Channel::Kind::kCorePort, place.chip, port_rate, port_rate};
  route.channels.push_back(
      &channels_.try_emplace({place.chip, is_main ? kMemory : core_port, place.core}, unused)
           .first->second);
}

void Network::add_links(ChipId from, ChipId to, Route& route) {
  if (from == to) return;
  const Pod& pod = hardware_.pod();
  const Spec& spec = hardware_.spec(from);
  if (pod.island_of(from) != pod.island_of(to)) {
    route.channels.push_back(link(from, kNetworkOut, spec.network_bytes_per_second, 1));
    route.channels.push_back(link(to, kNetworkIn, hardware_.spec(to).network_bytes_per_second, 1));
    route.link_latency += from_seconds(spec.network_latency_seconds);
    return;
  }

  const Spec::Links& links = spec.links;
  const std::array<int, 3> start = pod.coords(from);
  const std::array<int, 3> end = pod.coords(to);
  if (start == end) {
    const double peak = std::max(links.die_bytes_per_second(), links.bytes_per_second());
    route.channels.push_back(link(from, kDie, peak, links.efficiency()));
    route.link_latency += from_seconds(links.hop_seconds());
    return;
  }

  // The devices of a physical chip share its links, which go under the first one's number.
  const Island& island = pod.islands()[pod.island_of(from)];
  ChipId chip = from - pod.core_on_chip(from);
  int stride = island.spec.devices_per_chip;
  for (int axis = 0; axis < island.topology.size(); ++axis) {
    const auto length = static_cast<int>(island.topology[axis]);
    const int hops = distance(start[axis], end[axis], length, wraps(island.topology, axis, links));
    for (int here = start[axis], hop = 0; hop < std::abs(hops); ++hop) {
      route.channels.push_back(
          link(chip, 2 * axis + (hops < 0 ? 1 : 0), links.bytes_per_second(), links.efficiency()));
      route.link_latency += from_seconds(links.hop_seconds());
      const int next = (here + (hops < 0 ? length - 1 : 1)) % length;
      chip += (next - here) * stride;
      here = next;
    }
    stride *= length;
  }
}

Channel* Network::link(ChipId chip, int port, double peak, double efficiency) {
  const Channel unused{Channel::Kind::kLink, chip, peak, peak * efficiency,
                       hardware_.spec(chip).power.link_watts() / peak};
  return &channels_.try_emplace({chip, port, 0}, unused).first->second;
}

}  // namespace drypod::timing
