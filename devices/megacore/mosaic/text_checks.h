#pragma once

#include <string_view>

namespace drypod::megacore::mosaic {

// Throws InputError for text on which MLIR's parser would crash.
void require_parsable_text(std::string_view text);

}  // namespace drypod::megacore::mosaic
