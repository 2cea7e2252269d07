#pragma once

#include <filesystem>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/proto/tile.pb.h"
#include "drypod/devices/tile/compiler/compiler.h"
#include "drypod/devices/tile/hardware/geometry.h"

namespace drypod::tile {

// Lays out the program's memory for the arrays of `kernel`, evaluates its expressions and compiles
// its kernels. Paths are relative to `folder`. Throws InputError.
proto::tile::Image lower(const proto::tile::Program& program, const KernelSpec& kernel,
                         const std::filesystem::path& folder, const Geometry& geometry,
                         Compiler& compiler);

}  // namespace drypod::tile
