#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/checks/race_list.h"
#include "drypod/devices/checks/region_index.h"

namespace drypod::checks {

// Watches one core. Races between the core and its own transfers on private semaphores are found
// on the spot and leave no trace. What may concern another core is coalesced into a log.
class Recorder {
 public:
  // Who else could touch this core's memory, beyond what its own code shows.
  struct Company {
    bool other_cores = false;    // of its chip
    bool other_kernels = false;  // on other chips of the dispatch
  };

  struct Completion {
    Address semaphore;
    int64_t amount;
  };

  // `kernel` must outlive the recorder.
  Recorder(const DebugInfo& kernel, CoreId core, Company company);

  // Accesses to other buffers need not be reported.
  bool watches(int32_t buffer) const { return watch_[buffer] != Watch::kNone; }

  // Before all else: a count that an earlier kernel left.
  void carry(int32_t semaphore, int64_t count);

  // These take accesses with the fields up to `site` set.
  void access(Access access);
  void transfer(std::span<const Access> accesses, uint32_t site, Completion arrival,
                std::optional<Completion> departure);
  // A pipeline's copy, which is in flight until `finish_pipeline_copies`.
  void start_pipeline_copy(const Access& access);
  void finish_pipeline_copies();

  void signal(Address semaphore, int64_t amount, uint32_t site);
  void wait(int32_t semaphore, int64_t amount, uint32_t site);
  void read(int32_t semaphore, int64_t count, uint32_t site);

  const RaceList& races() const { return races_; }
  // Ends the recording.
  CoreLog take_log();

 private:
  enum class Watch : uint8_t { kNone, kLocal, kShared };

  struct Semaphore {
    bool shared = false;
    int64_t owed = 0;               // private: signalled or started, less what was waited for
    int64_t last_seen = 0;          // shared: what a logged read has already proved it to hold
    std::vector<Access> in_flight;  // private: those of its unfinished transfers
  };
  // One of a semaphore's `in_flight`.
  struct Ticket {
    int32_t semaphore;
    uint32_t position;
  };
  struct InFlight {
    RegionIndex<Ticket> reads;
    RegionIndex<Ticket> writes;
  };

  uint32_t epoch() const { return static_cast<uint32_t>(log_.events.size()); }
  bool is_private(const Address& semaphore) const;
  const Access& access_of(Ticket ticket) const {
    return semaphores_[ticket.semaphore].in_flight[ticket.position];
  }
  RegionIndex<Ticket>& index_for(const Access& access);
  void start_private(Access access, int32_t semaphore);
  void finish_private(int32_t semaphore);
  void check_in_flight(const Access& access);
  void log_access(const Access& access);

  std::vector<Watch> watch_;
  std::vector<Semaphore> semaphores_;  // the last one is the pipeline's
  std::vector<InFlight> in_flight_;    // by buffer
  RaceList races_;

  CoreLog log_;
  // Where in the log to try to coalesce: by site, and failing that by a hash of the first region.
  std::vector<uint32_t> latest_by_site_;
  std::unordered_map<uint64_t, uint32_t> latest_by_region_;
};

}  // namespace drypod::checks
