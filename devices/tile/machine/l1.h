#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "drypod/devices/tile/machine/actor.h"
#include "drypod/devices/tile/machine/program.h"
#include "drypod/devices/tile/order/shadow.h"
#include "drypod/devices/tile/order/signals.h"

namespace drypod::tile {

// One core's L1. Thread-safe, but for the bytes, which only the program's own order protects.
class L1 {
 public:
  // `name` is the core's. `bytes`, `plan` and `witness` outlive it.
  L1(Who home, std::string name, std::span<std::byte> bytes, const CorePlan& plan, Witness& witness)
      : home_(home), name_(std::move(name)), bytes_(bytes), plan_(plan), witness_(witness) {}

  uint32_t core() const { return home_.core; }
  std::span<std::byte> bytes() const { return bytes_; }
  // "circular buffer 0 + 0x800 on core (1,0)"
  std::string describe(uint32_t address, bool names_core = true) const;

  // Throws Fault if any of the bytes is outside L1, and reports running off an allocation's end.
  void check(uint64_t address, uint64_t bytes, bool writes, Mark mark) const;
  void record(uint32_t address, uint32_t bytes, const Access& access, const Clock& clock);
  // Both of those, for an access that is over at once.
  std::byte* touch(uint64_t address, uint64_t bytes, Access::Kind kind, const Actor& actor);

  // These write so that a processor may be polling.
  void put(uint32_t address, std::span<const std::byte> data) const;
  void add(uint32_t address, uint32_t amount) const;
  uint32_t word(uint32_t address) const;

  // These signal: whoever waits for it learns `clock`, and that `access` is over. No waiter can see
  // a remote signal's value without the signal, or the signal without its value.
  void land_flag(uint32_t address, std::span<const std::byte> data, const Clock& clock,
                 const Access& access);
  void land_increment(uint32_t address, uint32_t amount, const Clock& clock, const Access& access);
  // For a word that the core itself has stored. `is_traced` is whether a trace has the signal.
  void announce_store(uint32_t address, const Clock& clock, const Access& access, bool is_traced);

  // Whether any load of the word is a poll: it is a semaphore, or has been signalled remotely.
  bool is_signalled(uint32_t address);
  // A poll is not an access, and synchronises with what it sees.
  void poll(uint32_t address, Actor& actor);
  // Whether the word is `value`, or with `is_minimum`, more. If so, `actor` synchronises with the
  // signals that this took.
  bool try_wait(uint32_t address, uint32_t value, bool is_minimum, Actor& actor);

 private:
  struct Signal {
    Signals signals;
    int64_t count = 0;  // the word's counter in a trace: a store adds one, an increment its amount
    std::vector<uint32_t> rising;  // the values of the last stores, back to where the word fell
    bool is_remote = false;
  };

  // These need `mutex_`.
  Signal& signal_at(uint32_t address);
  void add_store(uint32_t address, const Clock& seen, bool is_traced);
  void observe(uint32_t address, Actor& actor, uint32_t awaited);

  // The last that starts at or before `address`.
  const Allocation* allocation_near(uint64_t address) const;

  Who home_;
  std::string name_;
  std::span<std::byte> bytes_;
  const CorePlan& plan_;
  Witness& witness_;

  std::mutex mutex_;
  Shadow shadow_;
  std::unordered_map<uint32_t, Signal> signals_;  // by the word's address
};

constexpr bool is_semaphore(uint32_t address) {
  return address - abi::kSemaphores < abi::kSemaphoreCount * abi::kL1Alignment;
}

}  // namespace drypod::tile
