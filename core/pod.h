#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/chip_spec.h"
#include "core/dims.h"
#include "core/ids.h"

namespace drypod {

// Chips of one kind in a box-shaped topology.
class Pod {
 public:
  // Takes "v5p:2x2x2", "v5p:8" or "v5p-16", in any case. Throws InputError, listing the valid
  // names, for anything else.
  static Pod parse(std::string_view name);

  const ChipSpec& spec() const { return spec_; }
  // The canonical name, such as "v5p:2x2x2".
  std::string name() const;

  // The number of JAX devices. Everywhere else in drypod, a "chip" is one of these.
  int devices() const;
  // Where a device's physical chip is; x varies fastest.
  std::array<int, 3> coords(ChipId device) const;
  int core_on_chip(ChipId device) const { return device % spec_.devices_per_chip; }

  // Hosts own consecutive blocks of devices, as even as can be.
  HostId host_of(ChipId device, int hosts) const;

 private:
  Pod(ChipSpec spec, const Dims& topology);

  ChipSpec spec_;
  Dims topology_;
};

// A table of the known chips and the ways to name a pod of them.
std::string describe_pods();

}  // namespace drypod
