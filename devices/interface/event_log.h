#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/tensor/region.h"

namespace drypod::devices {

// A buffer or a semaphore, by its index in the owner's kernel. For a shared buffer, the owner is
// given by `BufferInfo::owner_for`.
struct Address {
  CoreId owner;
  int32_t index = 0;

  friend auto operator<=>(const Address&, const Address&) = default;
};

// Synchronisation on a shared semaphore. A core's events split its run into epochs: epoch n is
// what it does after n events.
struct Event {
  enum class Kind : uint8_t {
    kSignal,
    kArrival,    // a transfer is started, and will signal when its data has landed
    kDeparture,  // follows a remote transfer's arrival: it will signal when its source is free
    kWait,
    kRead,  // the core saw a count of at least `amount`, and took nothing
    kLoan,  // the core borrowed `amount` from a later kernel, for the wait that follows
  };

  Kind kind = Kind::kSignal;
  bool remote = false;  // of a transfer
  uint32_t site = 0;
  Address semaphore;
  int64_t amount = 0;
};

// What makes an access: the core itself, or an engine that runs beside it. A release gives up the
// memory of a whole buffer, as at the end of its scope.
enum class Actor : uint8_t { kCore, kPipeline, kLocalDma, kRemoteDma, kRelease };

inline constexpr uint32_t kNoEpoch = std::numeric_limits<uint32_t>::max();

struct Access {
  Address buffer;
  Region region;
  bool writes = false;
  Actor actor = Actor::kCore;
  uint32_t site = 0;
  CoreId issuer;

  // The issuer's epoch when it starts.
  uint32_t begin = 0;
  // The issuer's epoch when it is known to be over; kNoEpoch if never, or if `is_signalled`.
  uint32_t end = kNoEpoch;
  // It belongs to the transfer whose arrival is event `begin - 1`, and ends with a wait for that.
  bool is_signalled = false;
  // Of a load: what the core uses of it is logged again, as a plain load.
  bool may_be_masked = false;
  // Of a write: it adds to what is there, and so commutes with others that do.
  bool is_atomic = false;
  // Of a DMA's write. Two with one key, other than 0, put the same bytes wherever they overlap.
  uint64_t copy_key = 0;
};

// What a signal or a DMA tells the checks of its target's host.
struct Stamp {
  uint32_t events = 0;  // that its sender has run, with this one; 0 if they are not followed
  uint32_t known = 0;   // of the target's, that the sender knows to have run
};

// Whether a chip is known to have no race, without a replay of the logs.
enum class Proof : uint8_t {
  kNone,
  kIfAllEntered,  // provided that no chip starts before all have entered the kernel
  kWhole,
};

// The events and accesses of one core that may concern another.
struct CoreLog {
  struct Carried {
    int32_t semaphore;
    int64_t count;
    int32_t key = 0;  // as in Probe::carry
  };

  // A core of another chip whose barrier semaphore it has signalled.
  struct BarrierPeer {
    CoreId core;
    uint32_t known = 0;  // how many of that core's events it knew in the end to have run
  };

  CoreId core;
  std::vector<Carried> carried;  // its semaphores that outlive kernels, with their first counts
  std::vector<Event> events;
  std::vector<Access> accesses;
  // Those that came before, in a long log. checks/log_packer.h reads them.
  std::string packed_events;
  std::string packed_accesses;
  Proof proof = Proof::kNone;  // of its chip
  // With a proof, these show whether it also holds against a later kernel's signals.
  std::vector<BarrierPeer> barrier_peers;  // sorted
  uint32_t barrier_epoch = 0;              // after its last wait on its barrier semaphore

  bool is_packed() const { return !packed_events.empty() || !packed_accesses.empty(); }
};

}  // namespace drypod::devices
