#include "drypod/core/base/conda.h"

#include <cstdlib>
#include <system_error>

namespace drypod {

std::optional<std::filesystem::path> conda_environment() {
  const char* const python = std::getenv("DRYPOD_PYTHON");
  for (const char* program : {"/proc/self/exe", python != nullptr ? python : ""}) {
    std::error_code error;
    std::filesystem::path prefix =
        std::filesystem::canonical(program, error).parent_path().parent_path();
    if (!error && std::filesystem::is_directory(prefix / "conda-meta", error)) return prefix;
  }
  return std::nullopt;
}

}  // namespace drypod
