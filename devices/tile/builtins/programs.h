#pragma once

#include <optional>
#include <string>

#include "drypod/devices/interface/target.h"
#include "drypod/devices/tile/hardware/geometry.h"

namespace drypod::tile {

// The text of a proto::tile::Program that does it with the kernels in kernels/, if there is one.
std::optional<std::string> write_builtin(const devices::Builtin& builtin, const Geometry& geometry);

}  // namespace drypod::tile
