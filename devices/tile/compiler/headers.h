#pragma once

#include <filesystem>
#include <span>
#include <string_view>

namespace drypod::tile {

// A file that is built into drypod for kernels to include.
struct KernelFile {
  std::string_view name;  // below devices/tile
  std::string_view text;
};
std::span<const KernelFile> kernel_files();

// Writes those files under `folder`, with a forwarding header in `folder`/api for each path by
// which kernels include the API. Throws InputError.
void write_kernel_files(const std::filesystem::path& folder);

}  // namespace drypod::tile
