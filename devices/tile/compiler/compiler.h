#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/compiler/source.h"
#include "drypod/devices/tile/compiler/toolchain.h"

namespace drypod::tile {

// Compiles kernels, and keeps them on disk by content. It needs the toolchain only for one that it
// does not find there. Thread-safe.
class Compiler {
 public:
  Compiler();

  // Several at a time. Throws InputError, for the first that fails.
  std::vector<proto::tile::Binary> compile(std::span<const KernelSource> sources);

 private:
  proto::tile::Binary compile_one(const KernelSource& source);
  std::string key_of(const KernelSource& source) const;
  std::optional<proto::tile::Binary> find(const std::string& key) const;
  void keep(const std::string& key, const proto::tile::CachedBinary& entry) const;
  const Toolchain& toolchain();

  std::filesystem::path cache_;  // empty if there is none
  std::string version_;          // of the headers and options

  std::mutex mutex_;
  std::unique_ptr<Toolchain> toolchain_;
};

}  // namespace drypod::tile
