#pragma once

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

// Throws InputError, naming the user's line, at an attribute or a value of one that the lowering
// rules would not honour. Ops that have no rule are refused later, if they are used.
void require_known_attributes(const mosaic::Module& module);

}  // namespace drypod::megacore
