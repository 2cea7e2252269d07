#pragma once

#include <filesystem>

#include "drypod/core/proto/tile.pb.h"
#include "drypod/devices/interface/target.h"
#include "drypod/devices/tile/compiler/compiler.h"
#include "drypod/devices/tile/hardware/geometry.h"

namespace drypod::tile {

enum class RuntimeArguments : uint8_t { kInImage, kWithDispatch };

// Lays out the program's memory, evaluates its expressions and compiles its kernels. Returns
// `kernel` with the resulting image for its module. Paths are relative to `folder`. Throws
// InputError.
devices::Specialization lower(const proto::tile::Program& program, KernelSpec kernel,
                              const std::filesystem::path& folder, const Geometry& geometry,
                              Compiler& compiler, RuntimeArguments where);

}  // namespace drypod::tile
