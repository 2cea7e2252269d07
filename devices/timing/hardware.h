#pragma once

#include <utility>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/devices/timing/spec.h"

namespace drypod::timing {

// A pod, with the constants of its chips.
class Hardware {
 public:
  // Throws InputError if a chip's constants are missing or absurd.
  explicit Hardware(Pod pod) : pod_(std::move(pod)) {
    for (const Island& island : pod_.islands()) specs_.push_back(Spec::of(island.spec));
  }

  const Pod& pod() const { return pod_; }
  const Spec& spec(ChipId chip) const { return specs_[pod_.island_of(chip)]; }
  bool has(ChipId chip) const { return chip >= 0 && chip < pod_.devices(); }
  bool is_tile(ChipId chip) const { return pod_.spec(chip).family == Family::kTile; }

 private:
  Pod pod_;
  std::vector<Spec> specs_;  // by island
};

}  // namespace drypod::timing
