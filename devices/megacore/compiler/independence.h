#pragma once

#include "drypod/devices/megacore/interpreter/program.h"
#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

// Whether a step's ops act on nothing but memory, and need nothing but that and the grid's indices.
bool only_computes(const mosaic::Block& step);

// Fills in what the index maps show about steps that write different blocks. Call it once the
// executable's allocations are finished.
void find_independent_steps(const Executable& executable, bool only_computes, Program& program);

}  // namespace drypod::megacore
