#pragma once

#include <string_view>

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore::mosaic {

// Reads a serialized module, as MLIR text or bytecode, at whatever version it has. Its ops lose
// their `stable_mosaic.` prefix. Throws InputError.
Module import_module(std::string_view serialized);

}  // namespace drypod::megacore::mosaic
