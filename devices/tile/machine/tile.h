#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "drypod/devices/simd/kernels.h"
#include "drypod/devices/tile/hardware/format.h"

namespace drypod::tile {

// A tile in a register: 32 rows of 32 lanes, which hold f32 or, for integer formats, i32.
struct alignas(64) Tile {
  static constexpr int64_t kRowBytes = kTileSide * sizeof(float);
  static constexpr simd::Extent kExtent{kTileSide, kTileSide};

  float& at(int64_t row, int64_t column) { return lanes[row * kTileSide + column]; }
  const float& at(int64_t row, int64_t column) const { return lanes[row * kTileSide + column]; }
  simd::Source source(int64_t row = 0, int64_t column = 0) const {
    return {reinterpret_cast<const std::byte*>(&at(row, column)), kRowBytes, false};
  }
  simd::Target target(int64_t row = 0, int64_t column = 0) {
    return {reinterpret_cast<std::byte*>(&at(row, column)), kRowBytes};
  }

  std::array<float, kTileElements> lanes;
};

// Every lane the same. `bits` must outlive the result.
inline simd::Source splat(const uint32_t& bits) {
  return {reinterpret_cast<const std::byte*>(&bits), 0, true};
}

// `out` may be one of the operands.
void apply(simd::LaneOp op, Tile& out, simd::Source a, simd::Source b = {}, simd::Source c = {});
// Drops all but the leading bits of each mantissa.
void truncate(Tile& out, const Tile& in, int mantissa_bits);
void transpose(Tile& tile);
// Exchanges the top right face with the bottom left.
void swap_faces(Tile& tile);

// From and to four faces in memory. Packing rounds as the packer does: ties go away from zero.
// Unless `is_precise`, a block float is rounded once more, before its exponent is shared.
void unpack_faces(Format format, const std::byte* from, Tile& tile);
void pack_faces(Format format, const Tile& tile, std::byte* to, bool is_precise);

// From and to rows in memory. Not for block floats.
void unpack_rows(Format format, const std::byte* from, int64_t pitch_bytes, Tile& tile);
void pack_rows(Format format, const Tile& tile, simd::Extent extent, std::byte* to,
               int64_t pitch_bytes);

}  // namespace drypod::tile
