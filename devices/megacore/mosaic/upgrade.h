#pragma once

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore::mosaic {

int newest_version();

// Rewrites the module's ops to their newest form. `module.version` stays what it was read as.
// Throws InputError if that is newer than we know.
void upgrade(Module& module);

}  // namespace drypod::megacore::mosaic
