#include "drypod/devices/tile/machine/tile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "drypod/devices/simd/tile_faces.h"

namespace drypod::tile {
namespace {

constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;
constexpr int kBlockFraction = 6;  // of the 7 bits of a magnitude
constexpr simd::Extent kFace{kFaceSide, kFaceSide};

ElementType element_of(Format format) {
  if (format == Format::kBFloat16) return ElementType::kBF16;
  if (format == Format::kFloat16) return ElementType::kF16;
  if (format == Format::kUInt16) return ElementType::kI16;
  return format == Format::kUInt8 ? ElementType::kI8 : ElementType::kI32;
}

// Where the `i`th face starts.
int64_t row_of(int64_t face) { return face / 2 * kFaceSide; }
int64_t column_of(int64_t face) { return face % 2 * kFaceSide; }

// Returns `tile`, or `spare` if it had to be rounded.
const Tile* round_for(Format format, const Tile& tile, Tile& spare) {
  if (format != Format::kBFloat16) return &tile;
  const uint32_t half = 0x8000;
  apply(simd::LaneOp::kAddI, spare, tile.source(), splat(half));
  truncate(spare, spare, 7);
  return &spare;
}

void unpack_block_floats(bool is_narrow, const uint8_t* from, Tile& tile) {
  for (int64_t block = 0; block < kExponentBytes; ++block) {
    const float unit = std::ldexp(1.0F, from[block] - kExponentBias - kBlockFraction);
    float* const out =
        &tile.at(row_of(block / kFaceSide) + block % kFaceSide, column_of(block / kFaceSide));
    for (int64_t i = 0; i < kFaceSide; ++i) {
      const int64_t index = block * kFaceSide + i;
      const uint8_t code = is_narrow ? from[kExponentBytes + index / 2] >> i % 2 * 4 << 4
                                     : from[kExponentBytes + index];
      const float magnitude = code == 0x80 ? std::numeric_limits<float>::infinity()
                                           : static_cast<float>(code & 0x7F) * unit;
      out[i] = code >= 0x80 ? -magnitude : magnitude;
    }
  }
}

void pack_block_floats(bool is_narrow, const Tile& tile, uint8_t* to, bool is_precise) {
  constexpr int kDropped = kMantissaBits - kBlockFraction;
  for (int64_t block = 0; block < kExponentBytes; ++block) {
    const float* const in =
        &tile.at(row_of(block / kFaceSide) + block % kFaceSide, column_of(block / kFaceSide));
    std::array<uint32_t, kFaceSide> magnitudes{};
    for (int64_t i = 0; i < kFaceSide; ++i) {
      magnitudes[i] = std::min(std::bit_cast<uint32_t>(in[i]) & 0x7FFFFFFF, 0x7F800000U);
      if (!is_precise)
        magnitudes[i] = (magnitudes[i] + (1 << (kDropped - 1))) >> kDropped << kDropped;
    }
    const uint32_t shared = std::ranges::max(magnitudes) >> kMantissaBits;
    to[block] = shared;

    for (int64_t i = 0; i < kFaceSide; ++i) {
      const uint32_t exponent = magnitudes[i] >> kMantissaBits;
      const uint32_t shift = std::min(shared - exponent + kDropped, 31U);
      const uint32_t significand = exponent == 0 ? 0 : (magnitudes[i] & 0x7FFFFF) | 0x800000;
      uint32_t code = std::min((significand + (1U << (shift - 1))) >> shift, 0x7FU);
      if (is_narrow) code &= 0x70;
      if (code != 0 && std::signbit(in[i])) code |= 0x80;

      const int64_t index = block * kFaceSide + i;
      uint8_t& byte = to[kExponentBytes + (is_narrow ? index / 2 : index)];
      byte = !is_narrow ? code : (i % 2 == 0 ? code >> 4 : byte | code);
    }
  }
}

}  // namespace

void apply(simd::LaneOp op, Tile& out, simd::Source a, simd::Source b, simd::Source c) {
  const std::array sources{a, b, c};
  const bool is_flat = std::ranges::all_of(sources, [](const simd::Source& source) {
    return source.data == nullptr || source.row_stride == (source.splat ? 0 : Tile::kRowBytes);
  });
  simd::lane_kernel(op)(is_flat ? simd::Extent{1, kTileElements} : Tile::kExtent, out.target(),
                        sources.data());
}

void truncate(Tile& out, const Tile& in, int mantissa_bits) {
  const uint32_t mask = ~0U << (kMantissaBits - mantissa_bits);
  apply(simd::LaneOp::kAnd, out, in.source(), splat(mask));
}

void transpose(Tile& tile) {
  const Tile before = tile;
  const simd::Source source = before.source();
  simd::transpose_kernel(sizeof(float))(Tile::kExtent, tile.target(), &source);
}

void swap_faces(Tile& tile) {
  for (int64_t row = 0; row < kFaceSide; ++row) {
    float* const right = &tile.at(row, kFaceSide);
    std::swap_ranges(right, right + kFaceSide, &tile.at(row + kFaceSide, 0));
  }
}

void unpack_faces(Format format, const std::byte* from, Tile& tile) {
  if (is_block_float(format)) {
    return unpack_block_floats(format == Format::kBlockFloat4,
                               reinterpret_cast<const uint8_t*>(from), tile);
  }
  if (format == Format::kBFloat16) return simd::widen_bf16_faces(from, tile.lanes.data());
  if (element_bytes(format) == sizeof(float)) return simd::join_faces(from, tile.lanes.data());
  const simd::Kernel widen = simd::widen_kernel(element_of(format), false);
  for (int64_t face = 0; face < 4; ++face) {
    const simd::Source source{from + face * tile_bytes(format) / 4,
                              kFaceSide * element_bytes(format), false};
    widen(kFace, tile.target(row_of(face), column_of(face)), &source);
  }
}

void pack_faces(Format format, const Tile& tile, std::byte* to, bool is_precise) {
  if (is_block_float(format)) {
    return pack_block_floats(format == Format::kBlockFloat4, tile, reinterpret_cast<uint8_t*>(to),
                             is_precise);
  }
  if (element_bytes(format) == sizeof(float)) return simd::split_faces(tile.lanes.data(), to);
  Tile spare;
  const Tile& rounded = *round_for(format, tile, spare);
  const simd::Kernel narrow = simd::narrow_kernel(element_of(format));
  for (int64_t face = 0; face < 4; ++face) {
    const simd::Source source = rounded.source(row_of(face), column_of(face));
    narrow(kFace, {to + face * tile_bytes(format) / 4, kFaceSide * element_bytes(format)}, &source);
  }
}

void unpack_rows(Format format, const std::byte* from, int64_t pitch_bytes, Tile& tile) {
  const simd::Source source{from, pitch_bytes, false};
  simd::widen_kernel(element_of(format), false)(Tile::kExtent, tile.target(), &source);
}

void pack_rows(Format format, const Tile& tile, simd::Extent extent, std::byte* to,
               int64_t pitch_bytes) {
  Tile spare;
  const simd::Source source = round_for(format, tile, spare)->source();
  simd::narrow_kernel(element_of(format))(extent, {to, pitch_bytes}, &source);
}

}  // namespace drypod::tile
