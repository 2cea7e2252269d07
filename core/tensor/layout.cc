#include "drypod/core/tensor/layout.h"

#include <algorithm>
#include <array>

namespace drypod {
namespace {

constexpr std::array<std::string_view, kLayouts> kLayoutNames{
    "row_major", "packed", "tiled_8x128", "tiled_32x32", "bfp8", "bfp4"};
constexpr std::array<std::string_view, kRoles> kRoleNames{
    "plain", "matmul_lhs", "matmul_rhs", "matmul_result", "elementwise", "compact"};

constexpr int64_t kElementsPerExponent = 16;

template <typename Enum, size_t kCount>
std::optional<Enum> find(const std::array<std::string_view, kCount>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

int64_t padded_elements(Dims shape, TileShape tile) {
  int64_t elements = 1;
  for (const int64_t side : {tile.cols, tile.rows}) {
    elements *= round_up(shape.empty() ? 1 : shape.back(), side);
    if (!shape.empty()) shape.pop_back();
  }
  return elements * shape.product();
}

}  // namespace

std::string_view name_of(Layout layout) { return kLayoutNames.at(static_cast<size_t>(layout)); }
std::string_view name_of(Role role) { return kRoleNames.at(static_cast<size_t>(role)); }
std::optional<Layout> layout_named(std::string_view name) {
  return find<Layout>(kLayoutNames, name);
}
std::optional<Role> role_named(std::string_view name) { return find<Role>(kRoleNames, name); }

std::optional<TileShape> tile_of(Layout layout) {
  if (layout == Layout::kRowMajor || layout == Layout::kPacked) return std::nullopt;
  return layout == Layout::kTiled8x128 ? TileShape{8, 128} : TileShape{32, 32};
}

bool can_hold(Layout layout, ElementType type) {
  if (layout == Layout::kRowMajor) return true;
  if (layout == Layout::kPacked) return bit_width(type) < 8;
  if (layout == Layout::kBlockFloat8 || layout == Layout::kBlockFloat4) {
    return type == ElementType::kF32 || type == ElementType::kBF16;
  }
  return bit_width(type) >= 8;
}

int64_t bytes_in(Layout layout, ElementType type, const Dims& shape) {
  if (layout == Layout::kPacked) return (shape.product() * bit_width(type) + 7) / 8;
  const std::optional<TileShape> tile = tile_of(layout);
  const int64_t elements = tile ? padded_elements(shape, *tile) : shape.product();
  if (layout == Layout::kBlockFloat8) return elements + elements / kElementsPerExponent;
  if (layout == Layout::kBlockFloat4) return elements / 2 + elements / kElementsPerExponent;
  return elements * storage_bytes(type);
}

}  // namespace drypod
