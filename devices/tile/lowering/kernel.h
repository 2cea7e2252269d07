#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/compiler/source.h"
#include "drypod/devices/tile/lowering/scope.h"

namespace drypod::tile {

// For messages.
std::string name_of(const proto::tile::Kernel& kernel);

// Reads a kernel's text, and settles its include paths. Throws InputError.
KernelSource read_source(const proto::tile::Kernel& kernel, const proto::tile::Program& program,
                         const std::filesystem::path& folder);

// A kernel on one chip, before it is compiled.
struct LoweredKernel {
  proto::tile::Image::Kernel image;
  std::vector<KernelSource> sources;  // one for each of its processors
};

// `source` is from `read_source`, and `chip` has its circular buffers. Throws InputError.
LoweredKernel lower_kernel(const proto::tile::Kernel& kernel, const KernelSource& source,
                           const Cores& cores, const proto::tile::Image::Chip& chip,
                           const Scope& chip_scope, const Geometry& geometry);

}  // namespace drypod::tile
