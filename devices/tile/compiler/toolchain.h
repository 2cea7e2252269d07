#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/tile/compiler/source.h"
#include "drypod/devices/tile/compiler/tools.h"

namespace drypod::tile {

// clang, lld and llvm-symbolizer, set up for RV32IM and drypod's kernel headers. Thread-safe.
class Toolchain {
 public:
  // Throws InputError, saying what to install, if one of them is missing.
  Toolchain();

  struct Product {
    proto::tile::Binary binary;
    std::vector<std::filesystem::path> files;  // the user's, that it included
  };
  // Throws InputError with the tool's own message.
  Product build(const KernelSource& source) const;

  // Besides the source, these decide what is built.
  static std::vector<std::string> options();

 private:
  void compile(const KernelSource& source, const std::filesystem::path& job) const;
  void link(const KernelSource& source, const std::filesystem::path& job) const;
  void find_places(const KernelSource& source, const std::filesystem::path& job,
                   proto::tile::Binary& binary) const;
  bool is_users(const std::string& file) const;
  [[noreturn]] void refuse(const KernelSource& source, std::string_view verb,
                           std::string output) const;

  std::filesystem::path clang_;
  std::filesystem::path linker_;
  std::filesystem::path symbolizer_;
  TemporaryFolder folder_;
  std::vector<std::string> system_includes_;
};

}  // namespace drypod::tile
