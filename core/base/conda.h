#pragma once

#include <filesystem>
#include <optional>

namespace drypod {

// The prefix of the conda environment that holds the Python which drypod runs in, or was started
// by. The environment need not be activated, and the Python may be that of a venv made from it.
std::optional<std::filesystem::path> conda_environment();

}  // namespace drypod
