#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "drypod/devices/megacore/compiler/allocations.h"
#include "drypod/devices/megacore/compiler/simplify.h"

namespace drypod::megacore {

// Ops of our own. The first takes the results of a window's index map.
inline constexpr const char* kChooseBlock = "drypod.choose_block";
inline constexpr const char* kMoveWindows = "drypod.move_windows";

// One step of the grid: the index maps, the pipeline, and then the kernel's own ops.
struct GridStep {
  mosaic::Block body;                          // its first arguments are the grid's indices
  std::vector<mosaic::ValueId> indices_ahead;  // further arguments, which the index maps use
  Replacements replacements;
  // Each reference among the arguments, with its buffer or array of semaphores.
  std::vector<std::pair<mosaic::ValueId, int32_t>> refs;
};

// Matches the module's entry function to the call's operands and results, and sets up the
// program's grid and windows. Throws InputError.
GridStep bind_signature(mosaic::Module& module, Allocations& allocations);

}  // namespace drypod::megacore
