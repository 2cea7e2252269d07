#pragma once

#include <cstdint>
#include <map>
#include <set>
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

// What the entry functions of a module, which all take the same arguments, have allocated for them.
struct SharedArguments {
  std::map<int, int32_t> arrays;    // by the binding that owns the memory
  std::map<int, int32_t> scratch;   // by position
  std::vector<mosaic::Type> types;  // as the first function takes them
  std::set<CoreKind> semaphore_owners;
};

// Matches an entry function to the call's operands and results, and sets up the current program's
// grid and windows. Throws InputError.
GridStep bind_signature(mosaic::Module& module, mosaic::Op& entry, Allocations& allocations,
                        SharedArguments& shared);

}  // namespace drypod::megacore
