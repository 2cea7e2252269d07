#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/proto/tile_image.pb.h"

// ttnn builds its kernels itself, by calling Tenstorrent's compiler, and keeps them in a cache of
// its own. This stands in for that compiler. It builds the same sources with clang, keeps the
// binary in drypod's cache, and gives ttnn a KernelStub that names it. All of it throws InputError.
namespace drypod::tile {

// The name by which ttnn calls it, and the variable that tells it its folder.
inline constexpr std::string_view kStandInName = "riscv-tt-elf-g++";
inline constexpr const char* kStandInVariable = "DRYPOD_STAND_IN_FOLDER";

// Returns the folder in drypod's cache for this release of drypod and of clang, with all that the
// stand-in needs. Blocks if that has to be made. Several processes may call it at once.
std::filesystem::path prepare_stand_in();

// Does one call of the compiler, in the working folder. Returns what it prints.
std::string run_stand_in(const std::filesystem::path& folder,
                         const std::vector<std::string>& arguments);

proto::tile::Binary load_binary(const std::filesystem::path& folder, std::string_view name);

}  // namespace drypod::tile
