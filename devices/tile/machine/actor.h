#pragma once

#include <cstdint>
#include <optional>

#include "drypod/devices/tile/machine/witness.h"
#include "drypod/devices/tile/order/clock.h"
#include "drypod/devices/timing/tensix_costs.h"
#include "drypod/devices/timing/tracer.h"

namespace drypod::tile {

// The counters of a core in a trace. A word of L1 is the counter with its address.
enum class CounterKind : uint32_t { kFilled = 1, kFreed, kChannel };
constexpr uint32_t counter_id(CounterKind kind, uint32_t index) {
  return static_cast<uint32_t>(kind) << 24 | index;
}

// A processor, as the units that it drives see it.
struct Actor {
  Who who;
  ChipId chip = 0;
  uint32_t site = 0;  // of what it is doing
  Witness& witness;

  // Whether order is followed, which both the checks and a trace need.
  bool is_watched = false;
  Clock clock;
  std::optional<timing::Tracer> tracer;
  const timing::TensixCosts* costs = nullptr;  // set with `tracer`

  Mark mark() const { return {who, site}; }
  timing::Counter counter(uint32_t id) const { return {chip, who.core, id}; }
  void report(Fault fault) const { witness.report(mark(), std::move(fault)); }

  Epoch now() const { return {thread_of(who), clock.time_of(thread_of(who))}; }
  // One that is over when the processor moves on.
  Access access(Access::Kind kind) const { return {kind, who, site, now()}; }
  // Call after handing out `clock`, which must not cover what the processor does next.
  void tick() { clock.learn({thread_of(who), now().time + 1}); }
};

}  // namespace drypod::tile
