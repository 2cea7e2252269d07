#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <optional>
#include <span>
#include <vector>

#include "drypod/devices/checks/chip_prover.h"

namespace drypod::checks {

// Hands one core's log, as it is written, to the provers of the chips that it concerns. Only the
// core's thread may call it.
//
// Waits are held until the core does something else, and then added up. A loop of waits may empty
// a semaphore by chance, and nothing should be concluded from that.
class CoreProver {
 public:
  // `chips` has the core's own, and outlives it.
  CoreProver(CoreId core, ChipProvers& chips)
      : core_(core), chips_(chips), own_(chips.at(core.chip)) {}

  // The accesses that have ended since the last event.
  void add_accesses(std::span<const Access> accesses);
  // Any event but those of a transfer.
  void add_event(const Event& event);
  void add_transfer(const Completion& arrival, const std::optional<Completion>& departure,
                    std::span<const Access> accesses);
  void give_up() { own_.give_up(); }

  // For the last signal or transfer to carry, if its target is on another host.
  Stamp stamp() const { return stamp_; }
  // The last call. It gives the log its proof.
  void finish(CoreLog& log);

 private:
  struct Wait {
    Completion total;
    uint32_t epoch = 0;  // after the last
  };

  void hold_wait(const Completion& wait);
  void add_waits();
  // Returns null, and sets the stamp, if the semaphore is on another host.
  ChipProver* address(const Address& semaphore);

  CoreId core_;
  ChipProvers& chips_;
  ChipProver& own_;
  uint32_t epoch_ = 0;
  Knowledge knowledge_;
  Stamp stamp_;
  boost::unordered_flat_set<uint64_t> barrier_peers_;
  uint32_t barrier_epoch_ = 0;
  std::vector<Wait> waits_;
  uint32_t first_wait_ = 0;            // the epoch after it
  std::vector<uint32_t> places_;       // by semaphore: where in `waits_` it last was
  std::vector<const Access*> chosen_;  // kept for its capacity
};

// Adds a packet of another host to the prover of its target, whose kernel this is.
void prove_packet(ChipProver& target, const DebugInfo& kernel, CoreId from, Stamp stamp,
                  const Completion& signal, const memory::Ref* destination);

}  // namespace drypod::checks
