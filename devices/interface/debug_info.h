#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"
#include "drypod/core/tensor/region.h"

namespace drypod::devices {

// Who shares one copy of a buffer.
enum class MemoryScope : uint8_t { kSubcore, kCore, kChip };

struct BufferInfo {
  std::string name;
  ElementType type = ElementType::kF32;
  Dims shape;
  MemoryScope scope = MemoryScope::kCore;

  // What the kernel's code may do to it. The checks skip what cannot race.
  bool written = false;
  bool moved = false;                // by a transfer, which runs beside the core
  bool exposed = false;              // to a transfer on a shared semaphore
  CoreKind kind = CoreKind::kMain;   // of the core whose memory it is in
  bool is_annotated = false;         // some reference to it has Assumptions that must be checked
  bool is_in_parallel_loop = false;  // a `parallel_loop` may write it
  bool is_reinterpreted = false;     // some reference to it has another shape or type
  int64_t kept_bytes = INT64_MAX;    // of a result, the rest of which its caller slices off

  int64_t bytes() const { return shape.product() * storage_bytes(type); }
  // "inbox[0:8, 0:128]": the smallest slice that holds the region.
  std::string slice_name(const Region& region) const;
  bool is_on_core() const { return scope != MemoryScope::kChip; }
  bool is_shared_vmem() const { return kind != CoreKind::kMain && scope == MemoryScope::kCore; }
  // Identifies the copy that `user` reaches, by the first of the cores that share it.
  CoreId owner_for(CoreId user) const {
    if (!is_on_core()) return {user.chip};
    CoreId owner = counterpart(user, kind);
    if (scope != MemoryScope::kSubcore) owner.subcore = 0;
    return owner;
  }
};

enum class Lifetime : uint8_t {
  kKernel,
  kExecution,  // the barrier semaphore
  kHandle,     // passed into or out of the kernel
};

// An array of semaphores. A core numbers all of its semaphores from zero.
struct SemaphoreInfo {
  std::string name;
  Dims shape;
  int32_t first = 0;
  bool counts_bytes = false;
  Lifetime lifetime = Lifetime::kKernel;
  bool shared = false;  // another core may signal it, or a remote transfer uses it
};

// Which parts of its core's id a program never depends on.
struct UnusedIndices {
  bool core = false;
  bool subcore = false;
};

// What the checks need to know about a compiled kernel. The programs of one executable share these
// tables, so an index means the same on every kind of core.
struct DebugInfo {
  std::string kernel;
  std::vector<Stack> sites;  // site 0 is the call of the kernel
  std::vector<BufferInfo> buffers;
  std::vector<SemaphoreInfo> semaphores;  // in rising order of `first`
  // By kind of core.
  std::array<UnusedIndices, kCoreKinds> unused_indices;
  bool allows_leaks = false;  // it has turned off the chip's check of its semaphores
  // The names and sizes of the mesh's axes, the slowest first. Empty if they are not known.
  std::vector<std::pair<std::string, int64_t>> mesh;

  // The number of the kernel's call in its program, and those of the calls on other kinds of core
  // that may run beside it.
  int64_t call = 0;
  std::vector<int64_t> concurrent_calls;

  // Whether two different cores of a chip make the same writes in the same order.
  bool are_alike(CoreId a, CoreId b) const;

  // "x=1, y=0", for a logical device id.
  std::string place_in_mesh(int64_t position) const;

  int32_t semaphore_count() const;
  const SemaphoreInfo& semaphore_array(int32_t semaphore) const;
  // "landed[2]"
  std::string semaphore_name(int32_t semaphore) const;
  // "3", or "4096 bytes"
  std::string semaphore_amount(int32_t semaphore, int64_t amount) const;
  std::string slice_name(int32_t buffer, const Region& region) const {
    return buffers.at(buffer).slice_name(region);
  }
};

// Gives the kernel that a chip of one dispatch ran.
using Symbols = std::function<const DebugInfo&(ChipId)>;

}  // namespace drypod::devices
