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

// An executable has at most one program for each kind.
enum class CoreKind : uint8_t {
  kMain,          // a TensorCore, or a Tensix core
  kSparseScalar,  // a SparseCore's scalar subcore
  kSparseVector,  // one of a SparseCore's vector subcores
};
inline constexpr int kCoreKinds = static_cast<int>(CoreKind::kSparseVector) + 1;

// One instruction stream of a chip. It takes eight bytes, since a log holds several for each entry.
struct CoreId {
  ChipId chip = 0;
  int32_t core : 16 = 0;  // among the chip's cores of its kind
  CoreKind kind = CoreKind::kMain;
  uint8_t subcore = 0;  // a vector subcore, or one of a Tensix core's processors

  friend auto operator<=>(const CoreId&, const CoreId&) = default;
};

// The core of a kind that `core` reaches when it names none: itself, the first such subcore of its
// SparseCore, or else the first of its chip.
inline CoreId counterpart(CoreId core, CoreKind kind) {
  if (core.kind == kind) return core;
  return {core.chip, core.kind == CoreKind::kMain || kind == CoreKind::kMain ? 0 : core.core, kind};
}

}  // namespace drypod
