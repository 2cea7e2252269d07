#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "drypod/devices/interface/probe.h"
#include "drypod/devices/tile/machine/finding_collector.h"
#include "drypod/devices/tile/order/vector_clock.h"

namespace drypod::tile {

// A probe sees a tile chip as two buffers of bytes. For DRAM, the "core" of a DMA's end is the
// bank.
inline constexpr int32_t kL1Buffer = 0;
inline constexpr int32_t kDramBuffer = 1;

inline memory::Ref bytes_at(int32_t buffer, uint32_t address, int64_t bytes) {
  memory::Ref ref = memory::Ref::whole(buffer, ElementType::kI8, {bytes});
  ref.offset = address;
  return ref;
}

// It sees each of a core's counters as a semaphore. A word of L1 is numbered by its address. The
// others count the slots of a SlotQueue that were filled or freed, the transfers of a NoC
// channel, and the signals of Handoffs.
enum class CounterKind : uint32_t { kFilled = 1, kFreed, kChannel, kHandoff };
constexpr int32_t counter_id(CounterKind kind, uint32_t index) {
  return static_cast<int32_t>(static_cast<uint32_t>(kind) << 24 | index);
}

// The registers a0 to a6 of an abi::Call.
using CallArguments = std::array<uint32_t, 7>;

// The result of a call that has none, or nothing if the caller must wait.
inline std::optional<uint32_t> done_if(bool is_done) {
  return is_done ? std::optional<uint32_t>(0) : std::nullopt;
}

// A processor, as the units that it drives see it. Only its core's thread may use it.
struct Issuer {
  using Work = devices::Probe::Work;

  ProcessorIndex who;
  ChipId chip = 0;
  uint32_t site = 0;  // of what it is doing
  FindingCollector& findings;
  abi::Context& context;  // in its local memory

  // Whether vector clocks are kept, which both the checks and the probes need.
  bool tracks_order = false;
  bool is_shipped = false;  // its kernel comes with ttnn
  VectorClock clock;
  devices::ProbeSet probes{kDramBuffer + 1};

  ProcessorSite where() const { return {who, site}; }
  devices::Address counter(int32_t id) const { return {{chip, who.core}, id}; }
  void work(const Work& work) const { probes.report(&devices::Probe::work, work); }
  void report_access(uint32_t address, int64_t bytes, bool writes) const {
    report_access(address, bytes, writes, site);
  }
  void report_access(uint32_t address, int64_t bytes, bool writes, uint32_t at) const {
    if (!probes.watches(kL1Buffer)) return;
    probes.report(&devices::Probe::access, bytes_at(kL1Buffer, address, bytes), writes, at);
  }
  void report(Fault fault) const { findings.report(where(), std::move(fault)); }

  Epoch now() const { return {thread_of(who), clock.time_of(thread_of(who))}; }
  // An access that is over when the processor moves on.
  Access access(Access::Kind kind) const { return {kind, who, site, now()}; }
  // Call after handing out `clock`, which must not cover what the processor does next.
  void tick() { clock.join({thread_of(who), now().time + 1}); }
};

}  // namespace drypod::tile
