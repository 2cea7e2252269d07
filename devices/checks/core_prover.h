#pragma once

#include <optional>
#include <span>
#include <vector>

#include "drypod/devices/checks/chip_prover.h"

namespace drypod::checks {

// Hands one core's log, as it is written, to the provers of the chips that it concerns. Only the
// core's thread may call it.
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
  Proof proof() const { return own_.proof(); }

 private:
  // Returns null, and sets the stamp, if the core is on another host.
  ChipProver* address(CoreId target);

  CoreId core_;
  ChipProvers& chips_;
  ChipProver& own_;
  uint32_t epoch_ = 0;
  Knowledge knowledge_;
  Stamp stamp_;
  std::vector<const Access*> chosen_;  // kept for its capacity
};

// Adds a packet of another host to the prover of its target, whose kernel this is.
void prove_packet(ChipProver& target, const DebugInfo& kernel, CoreId from, Stamp stamp,
                  const Completion& signal, const memory::Ref* destination);

}  // namespace drypod::checks
