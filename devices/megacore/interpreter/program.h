#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drypod/devices/megacore/chip/executable.h"
#include "drypod/devices/megacore/interpreter/block_cost.h"
#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

class Interpreter;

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

using Action = std::function<void(Interpreter&)>;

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
  // If the hardware has two, so that one block moves while another is in use.
  std::optional<int32_t> second_buffer;
  Register ref;          // the kernel's argument
  uint32_t site = 0;     // of its index map
  bool is_used = false;  // by the kernel's code
  bool is_aliased = false;
  bool is_output = false;
  bool reloads = false;  // an output block is fetched before it is visited
  // False if nothing reads the array. Kernels use such outputs as scratch, from both cores at once.
  bool is_written_back = false;
  bool may_stay_in_place = false;   // its buffer can point into its array, with no copy
  bool may_be_view = false;         // the kernel can be given a part of the array itself
  bool is_never_revisited = false;  // each step has a block of its own

  // The block's position; empty if it is the whole array.
  std::vector<Register> indices;
  bool indexes_elements = false;  // rather than blocks
  Dims low_padding;
  Dims high_padding;
};

struct Grid {
  Dims bounds;  // mosaic::kDynamic where an operand gives the bound
  int leading_parallel_axes = 0;
  std::vector<int> parallel_axes;
  // Steps that differ on so many leading axes write different blocks, and do nothing but compute.
  int independent_axes = 0;
  // On a SparseCore: the axes whose indices are the numbers of the core and of the subcore.
  std::optional<int> core_axis;
  std::optional<int> subcore_axis;
  std::vector<Register> indices;
  std::vector<Register> indices_ahead;  // of the next step, for the index maps
};

// What only a debugger needs to know about a program.
struct DebugTables {
  // An op that computes floats.
  struct Operation {
    std::string name;
    Register result;
    std::vector<Register> operands;
    bool is_lanewise = false;
  };
  // The instructions from `first` up to `end` can name these.
  struct Scope {
    size_t first;
    size_t end;
    std::vector<int32_t> buffers;
    std::vector<int32_t> semaphores;  // arrays of them
  };

  std::map<size_t, Operation> operations;  // by their last instructions
  std::vector<Scope> scopes;
  // Inputs whose buffers have taken the names of the outputs that alias them.
  std::map<std::string, int32_t> aliases;
};

// The program of a TensorCore or a subcore: flat register code that runs the whole grid.
struct Program final : CoreProgram {
  CoreCount cores_used(const ChipSpec& chip) const override;
  std::vector<timing::Work> price(const timing::Spec& spec) const override {
    return kind == CoreKind::kMain ? price_blocks(blocks, spec)
                                   : price_subcore_blocks(blocks, spec);
  }
  std::unique_ptr<Core> make_core(const Fabric& fabric, const CoreSetup& setup) const override;

  std::vector<StepRange> cut_grid(std::span<const Payload> bindings, int cores,
                                  int64_t most) const override;

  bool names_cores = false;  // some DMA or signal does
  bool is_idle = false;  // it has no code, and runs only so that others can reach its semaphores

  std::vector<Instruction> code;
  // The code from `head` runs the index maps, and the instruction before `body_start` starts a
  // step.
  size_t head = 0;
  size_t body_start = 0;  // from here on, the step's windows are in place
  std::vector<BlockCost> blocks;
  Grid grid;
  std::vector<Window> windows;
  std::vector<int32_t> scratch;  // the buffers that last from step to step

  std::vector<int32_t> initial_scalars;
  int32_t vector_slots = 0;
  int32_t ref_slots = 0;
  int32_t values = 0;
  DebugTables debug_tables;
};

}  // namespace drypod::megacore
