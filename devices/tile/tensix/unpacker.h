#pragma once

#include "drypod/devices/tile/tensix/state.h"

// The two unpackers, which convert elements in L1 to cells of SrcA, SrcB or Dst. These return
// false, and do nothing, if the thread must wait. They throw Unsupported.
namespace drypod::tile::tensix {

bool unpack(State& state, Thread& thread, Instruction instruction);
// Clears a bank, or hands it over, without reading L1.
bool unpack_nothing(State& state, Thread& thread, Instruction instruction);

}  // namespace drypod::tile::tensix
