#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Finds and runs LLVM's programs. Everything here is thread-safe, and throws InputError.
namespace drypod::tile {

// The newest release of each, in drypod's conda environment or on the PATH.
struct Tools {
  // If one of them is missing or too old, the error says in one line what to install.
  explicit Tools(int oldest_release);

  std::filesystem::path clang;
  std::filesystem::path linker;
  std::filesystem::path symbolizer;
  std::string versions;  // changes whenever one of them does
  std::vector<std::string> system_includes;
};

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
