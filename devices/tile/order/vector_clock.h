#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "drypod/devices/tile/api/drypod/abi.h"

namespace drypod::tile {

// A processor of a dispatch.
struct ProcessorIndex {
  uint32_t position = 0;  // of its chip, in the mesh
  uint16_t core = 0;
  uint16_t processor = 0;

  friend auto operator<=>(const ProcessorIndex&, const ProcessorIndex&) = default;
};

// A sequence of steps that happen in order: a processor, its transfers on one channel of one NoC,
// or its writes on one route. 0 is none.
using Thread = uint64_t;

Thread thread_of(ProcessorIndex who);
Thread thread_of(ProcessorIndex mover, uint32_t noc, abi::Channel channel);
// `route` is not 0, and is the same for writes that arrive in order.
Thread route_of(ProcessorIndex mover, uint32_t noc, uint32_t route);

// A step of a thread. They count from 1.
struct Epoch {
  Thread thread = 0;
  uint32_t time = 0;

  friend bool operator==(const Epoch&, const Epoch&) = default;
};

// For each thread, the last step that is known to have happened. Not thread-safe, but copies may be
// used on different threads.
//
// Each processor has a clock. When it signals, pushes or pops, it saves a copy and then advances
// its own time. A wait joins the copies of the signals that it needed, and a barrier joins the time
// of the transfers that it awaited. So one access precedes another exactly if the second's clock
// covers the epoch at which the first ended.
//
// A pod has too many threads for a dense vector. Those of one core, the clock's home, are kept in
// an array. The rest are in an immutable sorted list that copies share, so that a join within a
// core seldom touches it.
class VectorClock {
 public:
  explicit VectorClock(ProcessorIndex home = {});

  uint32_t time_of(Thread thread) const;
  bool covers(Epoch epoch) const { return time_of(epoch.thread) >= epoch.time; }

  // These raise each thread's time to the given one.
  void join(Epoch epoch);
  void join(const VectorClock& other);
  // They must be sorted by thread, as `epochs` gives them.
  void join(std::span<const Epoch> epochs);

  std::vector<Epoch> epochs() const;

 private:
  static constexpr int kSlots = 24;
  using SharedEpochs = std::shared_ptr<const std::vector<Epoch>>;

  bool is_local(Thread thread) const;

  Thread home_;
  std::array<uint32_t, kSlots> local_{};
  SharedEpochs remote_;    // sorted
  SharedEpochs absorbed_;  // the last list joined, which `remote_` already covers
};

}  // namespace drypod::tile
