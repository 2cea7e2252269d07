#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace drypod::tile {

// Everything that decides what a kernel compiles to, except the files that it includes.
struct KernelSource {
  std::string name;              // its file's, for messages and findings
  std::filesystem::path folder;  // where its quoted includes are looked for first
  std::string prelude;
  std::string text;
  std::string epilogue;
  std::vector<std::string> defines;  // "NAME" or "NAME=TEXT"
  std::vector<std::string> include_paths;

  friend auto operator<=>(const KernelSource&, const KernelSource&) = default;
};

}  // namespace drypod::tile
