#include "drypod/devices/tile/compiler/headers.h"

#include <fmt/format.h>

#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "drypod/core/base/error.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;

constexpr KernelFile kFiles[] = {
#include "kernel_files.inc"
};

constexpr std::string_view kComputeFolders = "COMPUTE";

void put(const fs::path& path, std::string_view text) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  if (!(std::ofstream(path) << text << std::flush)) {
    throw InputError(fmt::format("cannot write {}", path.string()));
  }
}

std::string forwarder(const std::string& header, const std::string& folder) {
  std::string text = folder.starts_with("api") ? "#define DRYPOD_CURRENT_API\n" : "";
  return header == "-" ? text : fmt::format("{}#include \"drypod/{}\"\n", text, header);
}

// `table` is api/paths.txt, which describes its own format.
void write_forwarders(std::string_view table, const fs::path& root) {
  std::vector<std::string> compute_folders;
  std::istringstream lines{std::string(table)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string header;
    std::string folder;
    if (!(words >> header >> folder) || header.starts_with('#')) continue;
    for (std::string name; words >> name;) {
      if (header == "=") {
        compute_folders.push_back(name);
      } else if (folder.starts_with(kComputeFolders)) {
        for (const std::string& each : compute_folders) {
          put(root / (each + folder.substr(kComputeFolders.size())) / name,
              forwarder(header, each));
        }
      } else {
        put(root / folder / name, forwarder(header, folder));
      }
    }
  }
}

}  // namespace

std::span<const KernelFile> kernel_files() { return kFiles; }

void write_kernel_files(const fs::path& folder) {
  for (const KernelFile& file : kFiles) {
    if (file.name == "api/paths.txt") {
      write_forwarders(file.text, folder / "api");
    } else {
      put(folder / file.name, file.text);
    }
  }
}

}  // namespace drypod::tile
