#pragma once

#include <optional>
#include <string>

#include "drypod/devices/interface/target.h"

// The Mosaic text of the built-in kernels. No array is empty.
namespace drypod::megacore {

// Nothing, if the op makes no sense for the types.
std::optional<std::string> write_arithmetic(const devices::Builtin& builtin);
// The copy and the collectives.
std::string write_movement(const devices::Builtin& builtin);

}  // namespace drypod::megacore
