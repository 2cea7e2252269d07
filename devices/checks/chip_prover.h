#pragma once

#include <algorithm>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/checks/region_index.h"

namespace drypod::checks {

// What one core's waits have proved of others: how many events each has run. Not thread-safe.
class Knowledge {
 public:
  void learn(CoreId core, uint32_t events, uint32_t epoch) {
    Fact& fact = facts_[std::bit_cast<uint64_t>(core)];
    if (events > fact.events) fact = {events, epoch};
  }

  // As of an epoch of its own. Only the latest fact is kept, so it may say too little.
  uint32_t of(CoreId core, uint32_t epoch) const {
    const auto fact = facts_.find(std::bit_cast<uint64_t>(core));
    return fact != facts_.end() && fact->second.since <= epoch ? fact->second.events : 0;
  }

 private:
  struct Fact {
    uint32_t events = 0;
    uint32_t since = 0;
  };

  boost::unordered_flat_map<uint64_t, Fact> facts_;
};

// Proves, while a kernel runs, that nothing races on one chip. It never reports a race: at the
// first thing that it cannot prove it gives up, and the replay of all logs decides. Thread-safe.
//
// A signal carries how many events its sender has run, and how many of the target's it knows of. A
// wait learns the first from each signal that it needs in every schedule, by one of two rules. If
// one core sent all that the semaphore holds, with plain signals, the wait needs the oldest of
// them. Otherwise it must take all that there is, and then needs all, and ends their transfers.
// Both rules assume that no signal which is yet to come could have come first. So each later one
// must know of the wait, unless it is from that one core. If all do, then by induction every
// schedule keeps every such claim. Knowledge is not passed on, so a signal has a constant size.
//
// An access must know the end of each earlier one that it conflicts with. It then replaces those
// that it covers, so memory follows the regions in use, and not the length of the kernel.
class ChipProver {
 public:
  // Where an access or a signal starts.
  struct Origin {
    CoreId core;
    uint32_t epoch = 0;
    // A core of another host has none. Of it we know only what it knows of the core it signals.
    const Knowledge* knowledge = nullptr;
    CoreId target;
    uint32_t known_of_target = 0;

    uint32_t known_of(CoreId other) const;
  };

  // `kernel` must outlive it.
  explicit ChipProver(const DebugInfo& kernel);

  // Accesses that the core has ended by itself, in the order of their start.
  void add_accesses(std::span<const Access* const> accesses, const Knowledge& knowledge);
  // These two come before the semaphore is raised. `origin.epoch` counts the event itself.
  void add_signal(const Origin& origin, const Completion& signal);
  void add_transfer(const Origin& origin, const Completion& end,
                    std::span<const Access* const> accesses);
  // A wait that has passed, for at least 0. `epoch` counts it.
  void add_wait(const Completion& wait, uint32_t epoch, Knowledge& knowledge);
  void give_up();
  bool is_barrier(int32_t semaphore) const { return std::ranges::count(barriers_, semaphore) > 0; }

  // Final once every core of the chip has added its last accesses.
  Proof proof();

 private:
  struct Signal {
    CoreId from;
    uint32_t events;
    int64_t amount;
  };

  struct Semaphore {
    int64_t count = 0;
    boost::container::small_vector<Signal, 1> signals;  // that make up the count, from `oldest` on
    uint32_t oldest = 0;
    bool has_one_sender = true;  // and no transfer
    // The owner's epochs after the last wait of each rule, and the core that the first trusts.
    uint32_t ordered_at = 0;
    uint32_t emptied_at = 0;
    uint32_t required_at = 0;  // that every signal must know of
    std::optional<CoreId> trusted;
  };

  // An access that a later one may conflict with.
  struct Live {
    int64_t offset;
    int64_t run;
    std::shared_ptr<const Region> strided;  // unless it is one run
    CoreId core;                            // that is the first to know of its end
    // Of a transfer: it is over once its semaphore's `emptied_at` has passed this.
    uint32_t epoch;
    const Semaphore* semaphore;

    Region region() const { return strided ? *strided : Region{offset, run}; }
    bool is_over_before(const Origin& origin) const;
  };

  struct History {
    RegionIndex<Live> reads;
    RegionIndex<Live> writes;
    bool was_released = false;
    bool needs_release = false;  // a transfer has followed the last release
  };

  struct AddressHash {
    size_t operator()(const Address& address) const {
      return std::bit_cast<uint64_t>(address.owner) * 0x9E3779B97F4A7C15 + address.index;
    }
  };

  Semaphore& semaphore_at(const Address& address);
  Semaphore& raise(const Origin& origin, const Completion& signal, bool is_transfer);
  static void take_oldest(Semaphore& semaphore, int64_t amount, uint32_t epoch,
                          Knowledge& knowledge);
  void add_access(const Access& access, const Origin& origin, Live live);

  const DebugInfo& kernel_;
  boost::container::small_vector<int32_t, 1> barriers_;
  std::mutex mutex_;
  Proof proof_ = Proof::kWhole;
  boost::unordered_flat_map<Address, std::unique_ptr<Semaphore>, AddressHash> semaphores_;
  std::map<Address, History> histories_;
};

// Those of one host's chips in a dispatch.
using ChipProvers = std::unordered_map<ChipId, ChipProver>;

}  // namespace drypod::checks
