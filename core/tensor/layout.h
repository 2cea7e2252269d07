#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"

namespace drypod {

// How an array lies in a device's memory. The tiled ones take the last two dimensions for a matrix
// (a vector is one row), pad it with zeros to whole tiles, and put its tiles in row-major order;
// the matrices of the leading dimensions follow one another.
enum class Layout : uint8_t {
  kRowMajor,     // each element in `storage_bytes`
  kPacked,       // row-major with no bit to spare, low bits first; for types narrower than a byte
  kTiled8x128,   // each tile row-major
  kTiled32x32,   // each tile four row-major 16x16 faces: the upper two, then the lower two
  kBlockFloat8,  // as 32x32; 64 exponents, one a face row, then a sign and 7 bits an element
  kBlockFloat4,  // the same with a sign and 3 bits, low nibble first
};
inline constexpr int kLayouts = static_cast<int>(Layout::kBlockFloat4) + 1;

// What a tensor is for. Each kind of chip chooses a layout to suit.
enum class Role : uint8_t {
  kPlain,
  kMatmulLhs,
  kMatmulRhs,
  kMatmulResult,
  kElementwise,
  kCompact,  // as small as the chip can compute with, even if that loses precision
};
inline constexpr int kRoles = static_cast<int>(Role::kCompact) + 1;

// "tiled_32x32", "matmul_lhs".
std::string_view name_of(Layout layout);
std::string_view name_of(Role role);
std::optional<Layout> layout_named(std::string_view name);
std::optional<Role> role_named(std::string_view name);

struct TileShape {
  int64_t rows;
  int64_t cols;
};
std::optional<TileShape> tile_of(Layout layout);

// Whether the layout is defined for the type.
bool can_hold(Layout layout, ElementType type);

// With padding.
int64_t bytes_in(Layout layout, ElementType type, const Dims& shape);

}  // namespace drypod
