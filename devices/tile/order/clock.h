#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "drypod/devices/tile/api/drypod/abi.h"

namespace drypod::tile {

// A processor of a dispatch.
struct Who {
  uint32_t position = 0;  // of its chip, in the mesh
  uint16_t core = 0;
  uint16_t processor = 0;

  friend auto operator<=>(const Who&, const Who&) = default;
};

// Something whose steps have one order: a processor, its transfers on one channel of one NoC, or
// its writes on one route. 0 is none.
using Thread = uint64_t;

Thread thread_of(Who who);
Thread thread_of(Who mover, uint32_t noc, abi::Channel channel);
// `route` is not 0, and is the same for writes that arrive in order.
Thread route_of(Who mover, uint32_t noc, uint32_t route);

// A step of a thread. They count from 1.
struct Epoch {
  Thread thread = 0;
  uint32_t time = 0;

  friend bool operator==(const Epoch&, const Epoch&) = default;
};

// A vector clock: the steps known to have happened. The threads of one core, its home, are kept in
// place and the rest are shared between copies, so that order within a core costs little.
class Clock {
 public:
  explicit Clock(Who home = {});

  uint32_t time_of(Thread thread) const;
  bool knows(Epoch epoch) const { return time_of(epoch.thread) >= epoch.time; }

  void learn(Epoch epoch);
  void learn(const Clock& other);
  // They must be sorted by thread, as `epochs` gives them.
  void learn(std::span<const Epoch> epochs);

  std::vector<Epoch> epochs() const;

 private:
  static constexpr int kLanes = 24;
  using Far = std::shared_ptr<const std::vector<Epoch>>;

  bool is_near(Thread thread) const;

  Thread home_;
  std::array<uint32_t, kLanes> near_{};
  Far far_;       // sorted
  Far absorbed_;  // another's, which `far_` includes
};

}  // namespace drypod::tile
