#pragma once

#include <cstdint>
#include <string_view>

namespace drypod::tile {

inline constexpr int64_t kTileSide = 32;
inline constexpr int64_t kFaceSide = 16;
inline constexpr int64_t kTileElements = kTileSide * kTileSide;
// A block-float tile starts with one exponent for each row of each face.
inline constexpr int64_t kExponentBytes = kTileElements / kFaceSide;

// The numbers are TT-Metalium's.
enum class Format : uint8_t {
  kFloat32 = 0,
  kFloat16 = 1,
  kTf32 = 4,
  kBFloat16 = 5,
  kBlockFloat8 = 6,
  kBlockFloat4 = 7,
  kInt32 = 8,
  kUInt16 = 9,
  kUInt32 = 24,
  kUInt8 = 30,
};

// As a kernel spells it.
constexpr std::string_view name_of(Format format) {
  switch (format) {
    case Format::kFloat32:
      return "Float32";
    case Format::kFloat16:
      return "Float16";
    case Format::kTf32:
      return "Tf32";
    case Format::kBFloat16:
      return "Float16_b";
    case Format::kBlockFloat8:
      return "Bfp8_b";
    case Format::kBlockFloat4:
      return "Bfp4_b";
    case Format::kInt32:
      return "Int32";
    case Format::kUInt16:
      return "UInt16";
    case Format::kUInt32:
      return "UInt32";
    case Format::kUInt8:
      return "UInt8";
  }
  return "an unknown format";
}

constexpr bool is_block_float(Format format) {
  return format == Format::kBlockFloat8 || format == Format::kBlockFloat4;
}

constexpr bool is_integer(Format format) {
  using enum Format;
  return format == kInt32 || format == kUInt32 || format == kUInt16 || format == kUInt8;
}

constexpr uint32_t tile_bytes(Format format) {
  switch (format) {
    case Format::kBlockFloat4:
      return kExponentBytes + kTileElements / 2;
    case Format::kBlockFloat8:
      return kExponentBytes + kTileElements;
    case Format::kUInt8:
      return kTileElements;
    case Format::kFloat16:
    case Format::kBFloat16:
    case Format::kUInt16:
      return 2 * kTileElements;
    default:
      return 4 * kTileElements;
  }
}

// Not for block floats.
constexpr uint32_t element_bytes(Format format) { return tile_bytes(format) / kTileElements; }

}  // namespace drypod::tile
