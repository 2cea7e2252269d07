#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "drypod/devices/checks/copy_tracker.h"
#include "drypod/devices/checks/core_prover.h"
#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/checks/log_packer.h"
#include "drypod/devices/checks/race_list.h"
#include "drypod/devices/checks/region_index.h"

namespace drypod::checks {

// The probe that follows one core for the race checker. Only the core's thread may call it.
//
// A semaphore is private if only this core and its local DMAs signal it. The accesses of such DMAs
// are kept in an index until a wait brings the semaphore's outstanding amount to zero, and each new
// access is compared with them on the spot. A vector subcore's streams count in the order in which
// they started, so there each wait ends the oldest. Everything that may concern another core goes
// into a CoreLog for the replay: events on shared semaphores, and accesses to shared buffers,
// merged into strided regions between one event and the next. The same goes to the core's prover,
// if it has one, which mostly makes the replay needless.
//
// A race in which the core or one of its own transfers reads may not matter. The logger hands what
// was read to the core, which follows it as an undefined value, and the checker then judges the
// race by whether that was used.
class AccessLogger final : public devices::Probe {
 public:
  // Who else could touch this core's memory, beyond what its own code shows.
  struct Sharing {
    bool other_cores = false;    // of its chip
    bool other_kernels = false;  // on other chips of the dispatch
  };

  // Bytes whose values depend on a race of the read at `site`.
  struct RacyBytes {
    int32_t buffer;
    Region region;
    uint32_t site;
  };

  // `kernel` must outlive the logger, and so must `prover` unless it is null.
  AccessLogger(const DebugInfo& kernel, CoreId core, Sharing sharing, CoreProver* prover = nullptr);

  bool watches(int32_t buffer) const override { return watch_[buffer] != Watch::kNone; }
  void carry(int32_t semaphore, int32_t key, int64_t count) override;
  void access(const memory::Ref& ref, bool writes, uint32_t site) override;
  void fetch_and_add(CoreId owner, const memory::Ref& ref, uint32_t site) override;
  void transfer(const devices::Dma& dma) override;
  void signal(Address semaphore, int64_t amount, uint32_t site) override;
  void wait(const Wait& wait) override;
  void copy_block(const BlockCopy& copy) override;
  void await_block(int32_t buffer) override { finish_private(semaphore_of_window(buffer)); }
  void use(const memory::Ref& ref, uint32_t site) override;
  void borrow(int32_t semaphore, int64_t amount, uint32_t site) override;
  void release_buffer(int32_t buffer, uint32_t site) override;
  void release_semaphores(int32_t array, uint32_t site) override;
  // Adds the log, and the races that were found on the spot.
  void finish(Outcome& outcome, std::string& trace) override;

  uint32_t epoch() const { return events_; }

  // After a load, what it read while a transfer was writing it. After a wait, what the transfers
  // that have now ended wrote from racing reads. The core must follow these, and clear the list.
  std::vector<RacyBytes>& racy_bytes() { return racy_bytes_; }

  // As `access` and `transfer`, for plain regions. The fields up to `site` must be set.
  void add_access(Access access);
  void add_transfer(std::span<const Access> accesses, uint32_t site, Completion arrival,
                    std::optional<Completion> departure, bool is_push = false);

 private:
  enum class Watch : uint8_t { kNone, kLocal, kShared };

  struct Semaphore {
    bool shared = false;
    int64_t outstanding = 0;           // private: signalled or started, less what was waited for
    int64_t last_seen = 0;             // shared: what a logged read has already proved it to hold
    std::vector<Access> in_flight;     // private: those of its unfinished transfers
    std::vector<uint32_t> racy_sites;  // of those among them whose reads race
    size_t finished = 0;               // how many of `in_flight` have ended ahead of the rest
    // On a vector subcore, by transfer: what `started` became, and the end of its accesses.
    std::vector<std::pair<int64_t, size_t>> streams;
    int64_t started = 0;
  };
  // One of a semaphore's `in_flight`.
  struct InFlightId {
    int32_t semaphore;
    uint32_t position;
  };
  struct InFlight {
    RegionIndex<InFlightId> reads;
    RegionIndex<InFlightId> writes;
  };

  // A fault of a scope's end. If the semaphore is never waited for, its leak is reported instead.
  struct Overstay {
    int32_t semaphore;
    Finding finding;
  };

  // Call before an event. The accesses so far are then final.
  void end_epoch();
  void log_event(const Event& event);
  int32_t semaphore_of_window(int32_t buffer) const { return first_window_semaphore_ + buffer; }
  // Calls `visit(access)` for each plane of a reference to a watched buffer.
  template <typename Visit>
  void for_each_plane(CoreId core, const memory::Ref& ref, bool writes, Actor actor, uint32_t site,
                      const Visit& visit) const;
  bool counts_in_order() const { return log_.core.kind == CoreKind::kSparseVector; }
  bool is_private(const Address& semaphore) const;
  const Access& access_of(InFlightId id) const {
    return semaphores_[id.semaphore].in_flight[id.position];
  }
  RegionIndex<InFlightId>& index_for(const Access& access);
  void start_private(Access access, int32_t semaphore);
  void finish_oldest(int32_t semaphore, size_t end);
  void finish_private(int32_t semaphore);
  // `semaphore` is that of a transfer's access.
  void check_in_flight(const Access& access, std::optional<int32_t> semaphore = {});
  void add_race(InFlightId earlier, const Access& later, std::optional<int32_t> semaphore);
  bool follows_read(const Access& read, std::optional<int32_t> semaphore);
  void log_access(const Access& access);

  const DebugInfo& kernel_;
  std::vector<Watch> watch_;
  int32_t first_window_semaphore_;
  std::vector<Semaphore> semaphores_;  // the kernel's, and then one for each buffer's block copies
  std::vector<InFlight> in_flight_;    // by buffer
  std::vector<Access> planes_;         // of the current DMA; kept for its capacity
  CopyTracker copies_;
  RaceList races_;
  RaceList racy_reads_;
  std::vector<RacyBytes> racy_bytes_;
  std::map<std::pair<uint32_t, uint32_t>, Overstay> overstays_;  // by two sites, or site and array

  CoreLog log_;
  uint32_t events_ = 0;
  CoreProver* prover_;
  size_t final_accesses_ = 0;  // of those in the log
  std::unique_ptr<LogPacker> packer_;
  // Where in the log to try to coalesce: by site, and failing that by a hash of the first region.
  std::vector<uint32_t> latest_by_site_;
  std::unordered_map<uint64_t, uint32_t> latest_by_region_;
};

}  // namespace drypod::checks
