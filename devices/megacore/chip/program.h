#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/devices/megacore/chip/demand.h"
#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

class Core;

// Where a core keeps a value. Scalars, vectors and references each have slots of their own.
struct Register {
  mosaic::Type type;
  int32_t id = mosaic::kNoValue;
  int32_t slot = -1;

  // False for an optional operand that is absent.
  explicit operator bool() const { return id != mosaic::kNoValue; }
};

// Room for a vector's elements, in each core's arena.
struct Storage {
  int64_t offset = 0;
};

using Action = std::function<void(Core&)>;

struct Instruction {
  Action run;
  // Works out what is undefined in the result. Called before `run`, but only while some register
  // holds an undefined value.
  Action track;
  uint32_t site = 0;
  int32_t cost = 1;  // roughly, in nanoseconds
};

// The block of an operand or result that the pipeline keeps in a core's memory.
struct Window {
  int32_t array = 0;  // buffers
  int32_t buffer = 0;
  bool is_output = false;
  bool reloads = false;  // an output block is fetched before it is visited
  // Not if nothing reads the array. Kernels use such outputs as scratch, from both cores at once.
  bool is_written_back = false;
  bool may_stay_in_place = false;
  bool is_doubled = false;  // on the hardware, so that a block moves while another is in use

  // The block's position; empty if it is the whole array.
  std::vector<Register> indices;
  bool indexes_elements = false;  // rather than blocks
  Dims low_padding;
  Dims high_padding;
};

struct Grid {
  Dims bounds;  // mosaic::kDynamic where an operand gives the bound
  int leading_parallel_axes = 0;
  std::vector<Register> indices;
};

// A compiled kernel: flat register code that runs the whole grid, and the memory that it needs.
struct Program final : devices::Executable {
  // A buffer is the memory of a binding, or else lies in its core's or chip's own memory.
  struct Placement {
    std::optional<int> binding;
    int64_t offset = 0;
    bool is_wanted = false;  // a result that the caller uses
  };
  // An array of semaphores that a binding holds handles to.
  struct Handles {
    int binding;
    int32_t first;
    bool is_new;
  };
  struct Needs {
    int64_t vmem_bytes = 0;
    int64_t smem_bytes = 0;
    int64_t semaphores = 0;

    void include(const Needs& other) {
      *this = {std::max(vmem_bytes, other.vmem_bytes), std::max(smem_bytes, other.smem_bytes),
               std::max(semaphores, other.semaphores)};
    }
  };
  static constexpr int32_t kBarrierSemaphore = 0;
  static constexpr int32_t kNoStretch = -1;

  const KernelSpec& spec() const override { return kernel; }
  const devices::DebugInfo& debug_info() const override { return debug; }
  bool starts_with_barrier() const override {
    return kernel.has_communication && !uses_barrier && !kernel.skip_device_barrier;
  }

  KernelSpec kernel;
  devices::DebugInfo debug;
  bool uses_barrier = false;
  bool names_cores = false;

  std::vector<Instruction> code;
  size_t body_start = 0;  // from here on, the step's windows are in place
  std::vector<Demand> stretches;
  std::vector<int32_t> stretch_at;  // by address: the one that starts there
  Grid grid;
  std::vector<Window> windows;

  std::vector<int32_t> initial_scalars;
  int32_t vector_slots = 0;
  int32_t ref_slots = 0;
  int32_t values = 0;
  int64_t arena_bytes = 0;

  std::vector<Placement> placements;  // by buffer
  std::vector<Handles> handles;
  int64_t core_bytes = 0;
  int64_t chip_bytes = 0;
  Needs needs;  // of each core, on the hardware
};

}  // namespace drypod::megacore
