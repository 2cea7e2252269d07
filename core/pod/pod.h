#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/pod/chip_spec.h"
#include "drypod/core/tensor/dims.h"

namespace drypod {

// Chips of one kind, linked in a box-shaped topology. Kernels talk only within an island.
struct Island {
  ChipSpec spec;
  Dims topology;
  ChipId first = 0;

  // The number of JAX devices. Everywhere else in drypod, a "chip" is one of these.
  int devices() const { return static_cast<int>(topology.product()) * spec.devices_per_chip; }
};

// One island or several, whose chips are numbered one island after another. Immutable, so
// thread-safe.
class Pod {
 public:
  // Takes "v5p:2x2x2", "v5p:8" or "v5p-16", in any case, or several joined by "+". `own_chips` come
  // before the known ones. Throws InputError, listing the valid names, for anything else.
  static Pod parse(std::string_view name, const std::vector<ChipSpec>& own_chips = {});

  // The canonical name, such as "v5p:2x2x2".
  std::string name() const;
  const std::vector<Island>& islands() const { return islands_; }
  int devices() const { return islands_.back().first + islands_.back().devices(); }

  // An index into `islands`.
  int island_of(ChipId device) const;
  const ChipSpec& spec(ChipId device = 0) const { return islands_[island_of(device)].spec; }
  // Where a device's physical chip is in its island; x varies fastest.
  std::array<int, 3> coords(ChipId device) const;
  int core_on_chip(ChipId device) const;

 private:
  Pod() = default;

  std::vector<Island> islands_;
};

// A table of the known chips and the ways to name a pod of them.
std::string describe_pods();

}  // namespace drypod
