#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "drypod/core/findings/finding.h"
#include "drypod/core/proto/tile_image.pb.h"

namespace drypod::tile {

struct Place {
  Stack stack;
  std::string operation;

  friend auto operator<=>(const Place&, const Place&) = default;
};

// Gives `binary` the code and the globals of a linked kernel, and the place of each instruction.
// `describe` takes all the frames that an instruction is inlined into, the innermost first. Throws
// InputError.
void read_kernel(const std::filesystem::path& file, const std::filesystem::path& symbolizer,
                 const std::function<Place(Stack)>& describe, proto::tile::Binary& binary);

}  // namespace drypod::tile
