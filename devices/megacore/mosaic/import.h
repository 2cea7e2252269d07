#pragma once

#include <string_view>

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore::mosaic {

// Reads a serialized module, as MLIR text or bytecode, without upgrading it. Its ops lose their
// `stable_mosaic.` prefix. Thread-safe. Throws InputError.
Module import_module(std::string_view serialized);

}  // namespace drypod::megacore::mosaic
