#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace drypod::tile {

// A function of the C library or of the compiler's support library. RV32IM has no floats and no
// 64-bit division, and the emulator does them at once rather than interpret them.
struct LibraryFunction {
  std::string_view name;
  // Takes a0 to a3, and returns a0 and a1. Null for those that use memory.
  uint64_t (*compute)(const uint32_t* arguments);
};

// The first few of `library`.
enum class MemoryFunction : uint32_t { kMemcpy, kMemmove, kMemset, kMemcmp, kStrlen, kAbort };

// Function i is the call abi::Call::kLibrary + i.
std::span<const LibraryFunction> library();

}  // namespace drypod::tile
