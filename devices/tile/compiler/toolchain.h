#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/compiler/source.h"
#include "drypod/devices/tile/compiler/tools.h"

namespace drypod::tile {

// clang, lld and llvm-symbolizer, set up for RV32IM and drypod's kernel headers. Thread-safe.
class Toolchain {
 public:
  // Throws InputError, saying what to install, if one of them is missing.
  Toolchain();

  struct Output {
    proto::tile::Binary binary;
    std::vector<std::filesystem::path> files;  // the user's headers that were included
    // Some kernels use standard headers without including them, and compile only once these are
    // added.
    bool needs_standard_headers = false;
    std::string fingerprint;  // from before the build, so that an edit during it is noticed later
  };
  // Blocks. Throws InputError with the tool's own message.
  Output build(const KernelSource& source) const;

  // Runs the preprocessor, and returns a digest of its output and of the tools' versions. Returns
  // "" if that fails, or if the kernel's assembly reads files, which the preprocessor cannot see.
  std::string fingerprint(const KernelSource& source, bool with_standard_headers) const;

  // The options of clang that are the same for every kernel.
  static std::vector<std::string> options();

 private:
  ToolResult run_clang(const KernelSource& source, bool with_standard_headers,
                       const std::vector<std::string>& action) const;
  Stack users_frames(const KernelSource& source, Stack stack) const;
  bool is_users(const std::string& file) const;
  [[noreturn]] void refuse(const KernelSource& source, std::string_view verb,
                           std::string output) const;

  Tools tools_;
  TemporaryFolder folder_;
};

}  // namespace drypod::tile
