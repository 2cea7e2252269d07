#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "drypod/core/base/payload.h"
#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/interface/executable.h"
#include "drypod/devices/timing/trace.h"

namespace drypod::megacore {

class Core;
struct CoreSetup;
class Fabric;

// The shape of a vector register, in 32-bit words.
inline constexpr int64_t kSublanes = 8;
inline constexpr int64_t kLanes = 128;

// The elements of an array once its rows are padded to whole registers.
inline int64_t padded_elements(Dims shape) {
  if (shape.size() >= 2) shape.back() = round_up(shape.back(), kLanes);
  return shape.product();
}

// How many cores of one kind a chip runs, and how many subcores each of them.
struct CoreCount {
  int cores = 0;
  int subcores = 0;
};

// Consecutive steps of a grid, counted in row-major order.
struct StepRange {
  int64_t first = 0;
  int64_t count = 0;
};

// The code for one kind of core. Each kind derives from it, and adds its instructions.
struct CoreProgram {
  // Of each core, on the hardware.
  struct Needs {
    int64_t vmem_bytes = 0;
    int64_t shared_vmem_bytes = 0;
    int64_t smem_bytes = 0;
    int64_t semaphores = 0;  // beside the barrier semaphore
  };

  static constexpr int32_t kNoBlock = -1;

  virtual ~CoreProgram() = default;

  virtual CoreCount cores_used(const ChipSpec& chip) const = 0;
  // The time that each basic block takes on such a chip.
  virtual std::vector<timing::Work> price(const timing::Spec& spec) const = 0;
  // The program and `fabric` outlive the core.
  virtual std::unique_ptr<Core> make_core(const Fabric& fabric, const CoreSetup& setup) const = 0;

  // Cuts the grid into at most `most` ranges that write different blocks, and that can affect each
  // other only through the `carried` buffers. Returns none if it cannot, or they would be too
  // short.
  virtual std::vector<StepRange> cut_grid(std::span<const Payload> bindings, int cores,
                                          int64_t most) const = 0;

  std::vector<int32_t> carried;
  // Set once a split of the grid has been given up, which would probably happen again.
  mutable std::atomic<bool> resists_split = false;

  CoreKind kind = CoreKind::kMain;
  std::vector<int32_t> block_at;  // by address: the basic block that starts there
  int64_t arena_bytes = 0;        // what the emulator allocates for each core's vector values
  Needs needs;
};

// A compiled Mosaic kernel: its programs, and the buffers and semaphores that they all refer to.
struct Executable final : devices::Executable {
  // A buffer is the memory of a binding, or else lies in its core's or chip's own memory.
  struct Placement {
    std::optional<int> binding;
    int64_t offset = 0;
    bool is_wanted = false;     // a result that the caller uses
    bool is_temporary = false;  // an operand that nothing else uses
    bool is_computed = false;   // an operand that one of XLA's own ops has made
    bool is_in_hbm = false;     // an operand that XLA has been told to keep there
    bool is_in_smem = false;
    // The buffers of the other groups of its union, which share its memory on the hardware.
    std::vector<int32_t> rivals;
  };
  // An array of semaphores that a binding holds handles to.
  struct Handles {
    int binding;
    int32_t first;
    bool is_new;
  };

  static constexpr int32_t kBarrierSemaphore = 0;

  const KernelSpec& spec() const override { return kernel; }
  const devices::DebugInfo& debug_info() const override { return debug; }
  bool starts_with_barrier() const override {
    return kernel.has_communication && !uses_barrier && !kernel.skip_device_barrier;
  }
  // On the hardware, where XLA may keep a binding in VMEM or SMEM.
  bool is_on_core(int32_t buffer) const {
    const std::optional<int> binding = placements[buffer].binding;
    return binding ? kernel.array(*binding).on_core : debug.buffers[buffer].is_on_core();
  }

  // Whether it is an operand that the caller has not given up.
  bool is_lent(int32_t buffer) const {
    const std::optional<int> binding = placements[buffer].binding;
    return binding && kernel.is_operand(*binding) && !kernel.aliases.contains(*binding);
  }

  // Whether what is copied into the buffer matters.
  bool holds_data(int32_t buffer) const { return has_data || placements[buffer].is_in_smem; }

  KernelSpec kernel;
  devices::DebugInfo debug;
  bool uses_barrier = false;
  bool checks_bounds = true;  // so that the chip halts at a DMA that is out of bounds
  bool may_borrow = false;    // a later kernel may signal a semaphore that it waits on
  // If not, only scalars are computed and moved, which is all that the timing model needs.
  bool has_data = true;
  bool is_debugged = false;  // so no op is fused with another, or moved
  std::vector<std::unique_ptr<const CoreProgram>> programs;  // in rising order of kind
  std::vector<Placement> placements;                         // by buffer
  std::vector<Handles> handles;
  // The scratch in one memory of each sort. HBM is that of kChip and kMain.
  std::map<std::pair<devices::MemoryScope, CoreKind>, int64_t> scratch_bytes;
  // Arrays of one semaphore, which a vector subcore has for its barrier and for pushes that name
  // none.
  std::optional<int32_t> subcore_barrier;
  std::optional<int32_t> push_semaphore;
};

}  // namespace drypod::megacore
