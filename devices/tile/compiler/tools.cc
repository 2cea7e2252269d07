#include "drypod/devices/tile/compiler/tools.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;

constexpr int kNewestRelease = 30;
constexpr int kOldestRelease = 14;

[[noreturn]] void fail(std::string_view action, int error) {
  throw InputError(fmt::format("cannot {}: {}", action, std::generic_category().message(error)));
}

// Unlike a pipe, it never makes either side wait.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view text) : descriptor_(memfd_create("drypod", MFD_CLOEXEC)) {
    if (descriptor_ < 0 || pwrite(descriptor_, text.data(), text.size(), 0) != std::ssize(text)) {
      const int error = errno;
      close(descriptor_);
      fail("make a file in memory", error);
    }
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  std::string text() const {
    std::string text;
    std::array<char, 1 << 16> piece{};
    for (ssize_t got = 0;
         (got = pread(descriptor_, piece.data(), piece.size(), std::ssize(text))) > 0;) {
      text.append(piece.data(), got);
    }
    return text;
  }

 private:
  int descriptor_;
};

}  // namespace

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

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string name = fs::absolute(parent).lexically_normal() / "drypod-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("make a folder in " + parent.string(), errno);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

ToolResult run_tool(const ToolRun& run) {
  const MemoryFile input(run.input);
  const MemoryFile output("");
  std::vector<char*> arguments;
  arguments.reserve(run.command.size() + 1);
  for (const std::string& word : run.command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, run.working_folder.c_str());
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("run " + run.command[0], error);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail("wait for " + run.command[0], errno);
  }
  return {WIFEXITED(status) && WEXITSTATUS(status) == 0, output.text()};
}

}  // namespace drypod::tile
