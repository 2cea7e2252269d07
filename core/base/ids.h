#pragma once

#include <compare>
#include <cstdint>

namespace drypod {

// A process of the job. Host 0 runs the coordinator.
using HostId = int32_t;
inline constexpr HostId kCoordinatorHost = 0;

// A device of the pod, numbered as JAX's `Device.id`.
using ChipId = int32_t;
// The coordinator's own CPU, which reads files and converts layouts.
inline constexpr ChipId kHostDevice = -1;

using DispatchId = uint64_t;
using ExecutableId = uint32_t;
using BufferId = uint64_t;
inline constexpr BufferId kNoBuffer = 0;

// One emulated core of a chip.
struct CoreId {
  ChipId chip = 0;
  int32_t core = 0;

  friend auto operator<=>(const CoreId&, const CoreId&) = default;
};

}  // namespace drypod
