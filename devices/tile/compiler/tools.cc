#include "drypod/devices/tile/compiler/tools.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include "drypod/core/base/conda.h"
#include "drypod/core/base/error.h"
#include "drypod/core/base/process.h"
#include "drypod/core/base/text.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;

constexpr int kNewestRelease = 30;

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

// Debian 12 and 13 and Ubuntu 24.04 have this release, and it is new enough for every kernel.
constexpr std::string_view kRemedy =
    "run: apt install clang-19 lld-19 llvm-19, or: conda install -c conda-forge clangxx lld "
    "llvm-tools";

// A conda environment comes first, as it would on the PATH if it were activated.
std::vector<fs::path> tool_folders() {
  std::vector<fs::path> folders;
  if (const auto prefix = conda_environment()) folders.push_back(*prefix / "bin");
  const char* const path = std::getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "/usr/bin", ':')) {
    folders.emplace_back(folder);
  }
  return folders;
}

// The N of "clang version N.1.0", or 0.
int release_in(std::string_view output) {
  constexpr std::string_view kLabel = "clang version ";
  const size_t at = output.find(kLabel);
  if (at == std::string_view::npos) return 0;
  output.remove_prefix(at + kLabel.size());
  return static_cast<int>(parse_count(output.substr(0, output.find('.'))).value_or(0));
}

[[noreturn]] void refuse(std::string_view need) {
  throw InputError(fmt::format("these tile kernels need {}; {}", need, kRemedy));
}

bool has_standard_headers(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "type_traits", ignored);
}

fs::path find_tool(std::string_view name, int oldest_release) {
  const std::vector<fs::path> folders = tool_folders();
  for (int release = kNewestRelease; release >= oldest_release - 1; --release) {
    const std::string file =
        release < oldest_release ? std::string(name) : fmt::format("{}-{}", name, release);
    for (const fs::path& folder : folders) {
      if (access((folder / file).c_str(), X_OK) == 0) return fs::absolute(folder / file);
    }
  }
  refuse(fmt::format("{} {} or later, which is not on the PATH", name, oldest_release));
}

}  // namespace

Tools::Tools(int oldest_release)
    : clang(find_tool("clang++", oldest_release)),
      linker(find_tool("ld.lld", oldest_release)),
      symbolizer(find_tool("llvm-symbolizer", oldest_release)),
      versions(run_tool({clang, "-E", "-v", "-x", "c++", "-"}, "", "/").output),
      system_includes(system_includes_in(versions)) {
  if (const int release = release_in(versions); release < oldest_release) {
    refuse(fmt::format("clang {} or later, but {} {}", oldest_release, clang.string(),
                       release > 0 ? fmt::format("is {}", release) : "does not run"));
  }
  if (std::ranges::none_of(system_includes, has_standard_headers)) {
    refuse(fmt::format("the C++ library's headers, which {} does not find", clang.string()));
  }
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
