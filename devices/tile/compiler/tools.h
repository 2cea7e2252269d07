#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Finds and runs LLVM's programs. Everything here is thread-safe, and throws InputError.
namespace drypod::tile {

// The newest release of a program on the PATH, such as "clang++-22" for "clang++".
std::filesystem::path find_tool(std::string_view name);

// A new folder that only this user can enter. It is removed with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& parent);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

struct ToolResult {
  bool succeeded;
  std::string output;  // both streams
};
// Blocks until the tool ends.
ToolResult run_tool(const std::vector<std::string>& command, std::string_view input,
                    const std::filesystem::path& working_folder);

}  // namespace drypod::tile
