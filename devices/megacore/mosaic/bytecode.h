#pragma once

#include <string>
#include <string_view>

namespace drypod::megacore::mosaic {

inline bool is_bytecode(std::string_view module) { return module.starts_with("ML\xEFR"); }

// MLIR's bytecode reader can crash or hang on a damaged file, so this runs it in a child process
// with limits on time and memory. Blocks. Thread-safe. Throws InputError, or ClusterError if the
// child cannot start.
std::string bytecode_as_text(std::string_view bytecode);

// One of these ends the child's output. Its exit status cannot serve, since the host program may
// reap all children.
inline constexpr std::string_view kTextTrailer = "\n<end of text>";
inline constexpr std::string_view kErrorTrailer = "\n<end of error>";

}  // namespace drypod::megacore::mosaic
