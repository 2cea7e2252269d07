#pragma once

#include <filesystem>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/proto/tile.pb.h"
#include "drypod/devices/tile/compiler/compiler.h"
#include "drypod/devices/tile/hardware/geometry.h"

namespace drypod::tile {

// Returns `kernel` with the program's image for its module. Paths are relative to `folder`. Throws
// InputError.
KernelSpec lower(const proto::tile::Program& program, KernelSpec kernel,
                 const std::filesystem::path& folder, const Geometry& geometry, Compiler& compiler);

}  // namespace drypod::tile
