#include "drypod/devices/megacore/verifier/tiling.h"

#include <algorithm>
#include <bit>

namespace drypod::megacore::verifier {
namespace {

constexpr double kMostBytes = 0x1p46;

int64_t bytes_of(ElementType type, const Dims& shape) {
  double bytes = 4.0 / static_cast<double>(packing(type));
  for (const int64_t size : shape) bytes *= static_cast<double>(std::max<int64_t>(size, 0));
  return static_cast<int64_t>(std::min(bytes, kMostBytes));
}

}  // namespace

int64_t packing(ElementType type) { return type == ElementType::kI1 ? 1 : 32 / bit_width(type); }

int64_t tile_rows(ElementType type, int64_t rows) {
  const auto fitting =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(rows, 1, kTileRows)));
  return std::max(fitting, packing(type));
}

int64_t tiled_bytes(ElementType type, Dims shape) {
  if (shape.empty()) shape.push_back(1);
  shape.back() = round_up(shape.back(), kTileLanes);
  if (shape.size() == 1) shape = {shape.back() / kTileLanes, kTileLanes};
  int64_t& rows = shape[shape.size() - 2];
  rows = round_up(rows, tile_rows(type, rows));
  return bytes_of(type, shape);
}

int64_t register_bytes(const mosaic::Type& type) {
  Dims shape = type.shape;
  if (shape.size() < 2) shape = {1, shape.product()};
  shape.back() = round_up(shape.back(), kTileLanes);
  int64_t& rows = shape[shape.size() - 2];
  rows = round_up(rows, rows == 1 ? 1 : kTileRows * packing(type.element));
  return bytes_of(type.element, shape);
}

}  // namespace drypod::megacore::verifier
