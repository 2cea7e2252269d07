#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drypod/core/cache/cache.h"
#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/compiler/source.h"
#include "drypod/devices/tile/compiler/toolchain.h"

namespace drypod::tile {

// Compiles kernels, and caches the binaries on disk. Thread-safe.
//
// A cache entry is named by a digest of the source, the options and drypod's own headers. It is
// used only if it passes two checks. First, each of the user's files that an include found or could
// find must be unchanged, or still absent. Second, the preprocessed text and the tools' versions
// must be unchanged. Neither check is enough alone: preprocessing drops the columns that findings
// show, and a list of files misses system headers and names built by macros. On a machine with no
// toolchain only the first is made, so a cache can be copied there.
class Compiler {
 public:
  Compiler();

  // Compiles in parallel, and blocks. Throws InputError, for the first source that fails.
  std::vector<proto::tile::Binary> compile(std::span<const KernelSource> sources);

 private:
  proto::tile::Binary compile_one(const KernelSource& source);
  std::string key_of(const KernelSource& source) const;
  std::optional<proto::tile::Binary> find(const std::string& key, const KernelSource& source);
  void store(const std::string& key, const KernelSource& source,
             const Toolchain::Output& built) const;
  const Toolchain& toolchain();

  Cache cache_;
  std::string version_;  // of the headers and options

  std::mutex mutex_;
  std::unique_ptr<Toolchain> toolchain_;
};

}  // namespace drypod::tile
