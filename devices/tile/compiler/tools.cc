#include "drypod/devices/tile/compiler/tools.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include "drypod/core/base/error.h"
#include "drypod/core/base/process.h"
#include "drypod/core/base/text.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;

constexpr int kNewestRelease = 30;
constexpr int kOldestRelease = 14;

// Reads the search path from the output of `clang -v`. The host's C and C++ headers serve, since
// kernels use only their portable parts.
std::vector<std::string> system_includes_in(const std::string& output) {
  std::istringstream lines(output);
  std::vector<std::string> folders;
  std::string line;
  while (std::getline(lines, line) && !line.starts_with("#include <...>")) continue;
  while (std::getline(lines, line) && line.starts_with(' ')) {
    folders.push_back(fs::weakly_canonical(trimmed(line)));
  }
  return folders;
}

fs::path find_tool(std::string_view name) {
  const char* const path = std::getenv("PATH");
  const std::vector<std::string_view> folders = split(path != nullptr ? path : "/usr/bin", ':');
  for (int release = kNewestRelease; release >= kOldestRelease - 1; --release) {
    const std::string file =
        release < kOldestRelease ? std::string(name) : fmt::format("{}-{}", name, release);
    for (const std::string_view folder : folders) {
      const fs::path candidate = fs::path(folder) / file;
      if (access(candidate.c_str(), X_OK) == 0) return fs::absolute(candidate);
    }
  }
  throw InputError(
      fmt::format("{} is not on the PATH. Tile kernels need clang, lld and llvm-symbolizer, of "
                  "release {} or later; on Debian: apt install clang-22 lld-22 llvm-22",
                  name, kOldestRelease));
}

}  // namespace

Tools::Tools()
    : clang(find_tool("clang++")),
      linker(find_tool("ld.lld")),
      symbolizer(find_tool("llvm-symbolizer")),
      versions(run_tool({clang, "-E", "-v", "-x", "c++", "-"}, "", "/").output),
      system_includes(system_includes_in(versions)) {
  // This is quicker than asking each tool, and also notices a rebuild of the same release.
  for (const fs::path& tool : {clang, linker, symbolizer}) {
    std::error_code ignored;
    versions += fmt::format("{} {} {}\n", tool.string(), fs::file_size(tool, ignored),
                            fs::last_write_time(tool, ignored).time_since_epoch().count());
  }
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string name = fs::absolute(parent).lexically_normal() / "drypod-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw InputError(fmt::format("cannot make a folder in {}: {}", parent.string(),
                                 std::generic_category().message(errno)));
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

ToolResult run_tool(const std::vector<std::string>& command, std::string_view input,
                    const fs::path& working_folder) {
  try {
    Process tool(command, {input, working_folder, /*captures_output=*/true});
    return {tool.wait() == 0, tool.output()};
  } catch (const ClusterError& error) {
    throw InputError(error.what());
  }
}

}  // namespace drypod::tile
