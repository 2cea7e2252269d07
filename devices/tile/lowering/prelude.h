#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drypod/core/proto/tile.pb.h"
#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/hardware/geometry.h"

// The C++ that is generated before and after a kernel's own.
namespace drypod::tile {

// What a kernel knows when it is compiled.
struct CompileTimeInfo {
  uint32_t noc = 0;
  proto::tile::Kernel::Compute compute;
  std::vector<uint32_t> arguments;
  std::vector<std::pair<std::string, uint32_t>> named_arguments;
  std::vector<const proto::tile::Image::CircularBuffer*> buffers;
  std::string declarations;  // of the names that the program binds
};

std::string write_prelude(const CompileTimeInfo& info, abi::Processor processor,
                          const Geometry& geometry);

// Calls the kernel. One that is marked TT_KERNEL is given its named arguments as its parameters.
std::string write_epilogue(std::string_view source);

// 1 for LoFi, up to 4 for HiFi4.
uint32_t phases_of(const proto::tile::Kernel::Compute& compute);

}  // namespace drypod::tile
