#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "drypod/devices/tile/machine/issuer.h"
#include "drypod/devices/tile/machine/program.h"
#include "drypod/devices/tile/machine/written_lines.h"
#include "drypod/devices/tile/order/shadow_memory.h"
#include "drypod/devices/tile/order/signal_history.h"

namespace drypod::tile {

// One core's L1 during one run, with its shadow memory. Any thread may call it. No lock guards the
// bytes themselves: only the kernels' own synchronisation does.
class L1 {
 public:
  // `name` is the core's. `bytes`, `plan` and `findings` outlive it.
  L1(ProcessorIndex home, std::string name, std::span<std::byte> bytes, WrittenLines written,
     const CorePlan& plan, FindingCollector& findings)
      : home_(home),
        name_(std::move(name)),
        bytes_(bytes),
        written_(written),
        plan_(plan),
        findings_(findings) {}

  uint32_t core() const { return home_.core; }
  std::span<std::byte> bytes() const { return bytes_; }
  const WrittenLines& written() const { return written_; }
  const CorePlan& plan() const { return plan_; }
  const LowMemory& low() const { return plan_.low; }
  bool is_semaphore(uint32_t address) const { return low().semaphores.holds(address); }
  // The last that starts at or before `address`.
  const Allocation* allocation_near(
      uint64_t address) const;  // "circular buffer 0 + 0x800 on core (1,0)"
  std::string describe(uint32_t address, bool names_core = true) const;

  // Throws Fault if any of the bytes is outside L1, and reports running off an allocation's end.
  void check(uint64_t address, uint64_t bytes, bool writes, ProcessorSite where) const;
  // Adds an access to the shadow memory, and reports the races that it is part of.
  void record(uint32_t address, uint32_t bytes, const Access& access, const VectorClock& clock);
  // Checks and records an access that is over at once, and returns its bytes.
  std::byte* touch(uint64_t address, uint64_t bytes, Access::Kind kind, const Issuer& issuer);

  // Data as short as a flag is written a word at a time, atomically, since it may be polled.
  void put(uint32_t address, std::span<const std::byte> data) const;
  uint32_t word(uint32_t address) const;

  // These write a word and record it as a signal, under one lock. A wait that it satisfies joins
  // `clock`, and is ordered after `access`. An increment with no clock is not recorded.
  void land_flag(uint32_t address, std::span<const std::byte> data, const VectorClock& clock,
                 const Access& access);
  void land_increment(uint32_t address, uint32_t amount, const VectorClock* clock,
                      const Access& access);
  // Records a word that the core itself has stored as a signal. `is_traced` is whether the probes
  // were told of it.
  void announce_store(uint32_t address, const VectorClock& clock, const Access& access,
                      bool is_traced);

  // Whether any load of the word is a poll: it is a semaphore, or has been signalled remotely.
  bool is_signalled(uint32_t address);
  // A poll is not recorded as an access. It joins the clocks of the signals that made the word's
  // value.
  void poll(uint32_t address, Issuer& issuer);
  // The same, for a processor of another core that reads the word over the NoC. Returns the word.
  uint32_t poll_remotely(uint32_t address, VectorClock& clock);
  // The core calls this before a store that it will announce later, and again once it has.
  void toggle_unannounced() {
    if (plan_.runs_firmware) ++store_phase_;
  }
  // Whether the word is at least `value`, with increments that no wait has been sure to need.
  bool has_counted_to(uint32_t address, uint32_t value);
  // Returns whether the word equals `value`, or with `is_minimum` is at least that. If so, `issuer`
  // joins the clocks of the signals that were needed. Never blocks.
  bool try_wait(uint32_t address, uint32_t value, bool is_minimum, Issuer& issuer);

 private:
  struct SignalledWord {
    SignalHistory history;
    int64_t count = 0;  // the word's counter in a trace: a store adds one, an increment its amount
    std::vector<uint32_t> rising;  // the values of the last stores, back to where the word fell
    std::vector<uint32_t> unseen;  // values that other cores have set, and no wait has taken
    bool is_remote = false;
  };

  // These need `mutex_`.
  SignalledWord& signal_at(uint32_t address);
  void add_store(uint32_t address, const VectorClock& seen, bool is_traced);
  bool take_unseen(uint32_t address, uint32_t value);
  void observe(uint32_t address, Issuer& issuer, uint32_t awaited);

  void report_passing_value(uint32_t address, uint32_t value, const Issuer& issuer) const;
  // TT-Metalium puts scratch memory right after the buffers, and does not say where.
  uint32_t guard_bytes() const { return plan_.runs_firmware ? 0 : kGuardBytes; }

  ProcessorIndex home_;
  std::string name_;
  std::span<std::byte> bytes_;
  WrittenLines written_;
  const CorePlan& plan_;
  FindingCollector& findings_;

  std::atomic<uint32_t> store_phase_ = 0;  // odd while a store has not been announced
  std::mutex mutex_;
  ShadowMemory shadow_;
  std::unordered_map<uint32_t, SignalledWord> signals_;  // by the word's address
};

}  // namespace drypod::tile
