#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "drypod/devices/timing/hardware.h"
#include "drypod/devices/timing/trace.h"
#include "drypod/devices/timing/virtual_time.h"

namespace drypod::timing {

// A memory, a core's port or one direction of a link. It carries one burst at a time.
struct Channel {
  enum class Kind : uint8_t { kMemory, kCorePort, kLink };

  Kind kind;
  ChipId chip;  // which pays for its energy
  double peak_bytes_per_second;
  double bytes_per_second;
  double joules_per_byte = 0;
  Time free_at = 0;

  // Queues a burst behind those that came earlier, and returns when it has passed.
  Time reserve(Time now, int64_t bytes) {
    free_at = std::max(free_at, now) + from_seconds(static_cast<double>(bytes) / bytes_per_second);
    return free_at;
  }
};

// Data streams through all of a route's channels at once, so an undisturbed transfer lands after
// bytes / (the lowest rate) + latency + link_latency.
struct Route {
  std::vector<Channel*> channels;
  Time latency = 0;       // from the last byte to the signal, at either end
  Time link_latency = 0;  // over the links
  int64_t burst_bytes = 0;
};

bool wraps(const Dims& topology, int axis, const Spec::Links& links);

// The memories and links of a pod. Packets go along x, then y, then z, the shorter way round an
// axis that wraps, and upwards if both ways are as long.
class Network {
 public:
  // `hardware` outlives it.
  explicit Network(const Hardware& hardware) : hardware_(hardware) {}

  // The route's channels live as long as the network. With `repeats_source`, it is for a further
  // target of a multicast, and so leaves out the source's port.
  Route route(Place from, Place to, bool repeats_source = false);
  Time signal_latency(Place from, Place to);

 private:
  // After the six links, which are 2 * axis + (1 if downwards).
  enum Port : int { kDie = 6, kNetworkOut, kNetworkIn, kMemory, kCoreOut, kCoreIn };

  void add_end(Place place, Port core_port, Route& route);
  void add_links(ChipId from, ChipId to, Route& route);
  Channel* link(ChipId chip, int port, double peak, double efficiency);

  const Hardware& hardware_;
  std::map<std::tuple<ChipId, int, int32_t>, Channel> channels_;  // by chip, port and core
};

}  // namespace drypod::timing
