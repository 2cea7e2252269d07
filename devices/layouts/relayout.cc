#include "drypod/devices/layouts/relayout.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "drypod/core/base/payload.h"

namespace drypod::devices {
namespace {

constexpr int64_t kFaceSide = 16;
constexpr int64_t kFaceRowsInTile = 64;
constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;

// Calls `visit(number, first, count)` for each row of each face, in the order in which they lie.
// It holds `count` elements from `first` of the row-major array, and then padding.
template <typename Visit>
void for_each_face_row(Dims shape, Layout layout, const Visit& visit) {
  const TileShape tile = tile_of(layout).value_or(TileShape{1, 1});
  const TileShape face = layout == Layout::kTiled8x128 ? tile : TileShape{kFaceSide, kFaceSide};
  const auto take_last = [&] {
    const int64_t size = shape.empty() ? 1 : shape.back();
    if (!shape.empty()) shape.pop_back();
    return size;
  };
  const int64_t cols = take_last();
  const int64_t rows = take_last();
  const Dims faces{shape.product(), round_up(rows, tile.rows) / tile.rows,
                   round_up(cols, tile.cols) / tile.cols, tile.rows / face.rows,
                   tile.cols / face.cols};
  int64_t number = 0;
  for_each_index(faces, [&](const Dims& at) {
    const int64_t top = at[1] * tile.rows + at[3] * face.rows;
    const int64_t left = at[2] * tile.cols + at[4] * face.cols;
    for (int64_t row = top; row < top + face.rows; ++row) {
      const int64_t count = row < rows ? std::clamp<int64_t>(cols - left, 0, face.cols) : 0;
      visit(number++, count > 0 ? (at[0] * rows + row) * cols + left : 0, count);
    }
  });
}

// The offsets of one face row's shared exponent and elements. A tile holds all its exponents first.
struct BlockFloatRow {
  BlockFloatRow(Layout layout, int64_t number) : bits(layout == Layout::kBlockFloat8 ? 8 : 4) {
    const int64_t row_bytes = kFaceSide * bits / 8;
    const int64_t tile = number / kFaceRowsInTile * kFaceRowsInTile * (1 + row_bytes);
    exponent = tile + number % kFaceRowsInTile;
    elements = tile + kFaceRowsInTile + number % kFaceRowsInTile * row_bytes;
  }

  int bits;  // of a sign and a magnitude
  int64_t exponent = 0;
  int64_t elements = 0;
};

uint32_t get_field(const std::byte* fields, int64_t index, int bits) {
  return static_cast<uint32_t>(fields[index * bits / 8] >> (index * bits % 8)) & ((1U << bits) - 1);
}

// The field must be zero beforehand.
void set_field(std::byte* fields, int64_t index, int bits, uint32_t value) {
  fields[index * bits / 8] |=
      static_cast<std::byte>((value & ((1U << bits) - 1)) << (index * bits % 8));
}

// Packs bf16 or f32 values. They share their largest exponent: each mantissa is shifted right by
// its distance from that, and rounded to the bits that the format keeps.
void pack_block(const BlockFloatRow& block, const std::byte* values, int64_t count, int value_bytes,
                std::byte* target) {
  std::array<uint32_t, kFaceSide> words{};
  uint32_t shared = 0;
  const auto exponent_of = [](uint32_t word) { return word >> kF32MantissaBits & 0xFF; };
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&words.at(i), values + i * value_bytes, value_bytes);
    words.at(i) <<= 32 - 8 * value_bytes;
    shared = std::max(shared, exponent_of(words.at(i)));
  }
  target[block.exponent] = static_cast<std::byte>(shared);
  const int dropped = kF32MantissaBits + 2 - block.bits;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t word = words.at(i);
    if (exponent_of(word) == 0) continue;
    const uint32_t hidden_bit = 1U << kF32MantissaBits;
    const uint32_t aligned =
        (hidden_bit | (word & (hidden_bit - 1))) >> std::min(shared - exponent_of(word), 31U);
    const uint32_t rounded =
        (aligned + (1U << (dropped - 1)) - 1 + (aligned >> dropped & 1)) >> dropped;
    const uint32_t sign_bit = 1U << (block.bits - 1);
    const uint32_t magnitude = std::min(rounded, sign_bit - 1);
    const bool is_negative = magnitude != 0 && word >> 31 != 0;
    set_field(target + block.elements, i, block.bits, magnitude | (is_negative ? sign_bit : 0));
  }
}

void unpack_block(const BlockFloatRow& block, const std::byte* source, int64_t count,
                  int value_bytes, std::byte* values) {
  const int scale = static_cast<int>(source[block.exponent]) - kF32Bias - (block.bits - 2);
  const uint32_t sign_bit = 1U << (block.bits - 1);
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t field = get_field(source + block.elements, i, block.bits);
    const float size = std::ldexp(static_cast<float>(field & (sign_bit - 1)), scale);
    const uint32_t word =
        std::bit_cast<uint32_t>((field & sign_bit) != 0 ? -size : size) >> (32 - 8 * value_bytes);
    std::memcpy(values + i * value_bytes, &word, value_bytes);
  }
}

bool is_block_float(Layout layout) {
  return layout == Layout::kBlockFloat8 || layout == Layout::kBlockFloat4;
}

void from_row_major(const ArraySpec& array, const std::byte* source, Layout to, std::byte* target) {
  const int bytes = storage_bytes(array.type);
  if (to == Layout::kPacked || is_block_float(to)) {
    std::memset(target, 0, bytes_in(to, array.type, array.shape));
  }
  if (to == Layout::kPacked) {
    for (int64_t i = 0, end = array.shape.product(); i < end; ++i) {
      set_field(target, i, bit_width(array.type), static_cast<uint32_t>(source[i * bytes]));
    }
    return;
  }
  const int64_t width = to == Layout::kTiled8x128 ? 128 : kFaceSide;
  for_each_face_row(array.shape, to, [&](int64_t number, int64_t first, int64_t count) {
    if (is_block_float(to)) {
      return pack_block(BlockFloatRow(to, number), source + first * bytes, count, bytes, target);
    }
    std::byte* const row = target + number * width * bytes;
    std::memcpy(row, source + first * bytes, count * bytes);
    std::memset(row + count * bytes, 0, (width - count) * bytes);
  });
}

void to_row_major(const ArraySpec& array, const std::byte* source, std::byte* target) {
  const int bytes = storage_bytes(array.type);
  if (array.layout == Layout::kPacked) {
    for (int64_t i = 0, end = array.shape.product(); i < end; ++i) {
      const uint32_t field = get_field(source, i, bit_width(array.type));
      std::memcpy(target + i * bytes, &field, bytes);
    }
    return;
  }
  const int64_t width = array.layout == Layout::kTiled8x128 ? 128 : kFaceSide;
  for_each_face_row(array.shape, array.layout, [&](int64_t number, int64_t first, int64_t count) {
    if (is_block_float(array.layout)) {
      return unpack_block(BlockFloatRow(array.layout, number), source, count, bytes,
                          target + first * bytes);
    }
    std::memcpy(target + first * bytes, source + number * width * bytes, count * bytes);
  });
}

}  // namespace

void relayout(const ArraySpec& array, const std::byte* source, Layout to, std::byte* target) {
  if (array.shape.product() == 0) return;
  if (array.layout == to) {
    std::memcpy(target, source, array.bytes());
  } else if (array.layout == Layout::kRowMajor) {
    from_row_major(array, source, to, target);
  } else if (to == Layout::kRowMajor) {
    to_row_major(array, source, target);
  } else {
    const Payload plain = Payload::allocate(bytes_in(Layout::kRowMajor, array.type, array.shape));
    to_row_major(array, source, plain.data());
    from_row_major(array, plain.data(), to, target);
  }
}

}  // namespace drypod::devices
