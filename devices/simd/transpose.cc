// Transposes blocks, a tile of registers at a time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>

#include "drypod/devices/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "transpose.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

template <typename T>
constexpr int64_t kBytes = sizeof(T);

// The part of the block from (first_row, first_col) up to `end`.
template <typename T>
void transpose_elements(int64_t first_row, int64_t first_col, Extent end, Target target,
                        Source source) {
  if (first_row == end.rows) return;
  const int64_t col_stride = source.splat ? 0 : kBytes<T>;
  for (int64_t col = first_col; col < end.cols; ++col) {
    for (int64_t row = first_row; row < end.rows; ++row) {
      std::memcpy(target.data + col * target.row_stride + row * kBytes<T>,
                  source.data + row * source.row_stride + col * col_stride, sizeof(T));
    }
  }
}

#if HWY_TARGET == HWY_SCALAR

template <typename T>
Extent transpose_tiles(Extent /*extent*/, Target /*target*/, Source /*source*/) {
  return {.rows = 0, .cols = 0};
}

#else

// Shuffles are cheap within 16 bytes, so a tile is a stack of squares of that width, one in each
// 16 bytes of a vector.
template <typename T>
using TileTag = hn::CappedTag<T, 32 / sizeof(T)>;
template <typename T>
constexpr int64_t kTileRows = hn::MaxLanes(TileTag<T>());
template <typename T>
constexpr int64_t kTileCols = 16 / sizeof(T);
template <typename T>
using Tile = std::array<hn::Vec<TileTag<T> >, kTileCols<T> >;

template <typename T>
HWY_INLINE hn::Vec<TileTag<T> > load_row_of_each_square(const std::byte* from, int64_t stride) {
  using Row = hn::Vec<hn::Full128<T> >;
  if constexpr (kTileRows<T> == kTileCols<T>) {
    return load<Row>(from);
  } else {
    return hn::Combine(TileTag<T>(), load<Row>(from + kTileCols<T> * stride), load<Row>(from));
  }
}

// A perfect shuffle rotates the bits of an element's (row, column) index by one place, so
// log2(Side) of them swap the row with the column.
template <typename T, int64_t Side>
HWY_INLINE Tile<T> shuffle(const Tile<T>& tile) {
  if constexpr (Side == 1) {
    return tile;
  } else {
    constexpr int64_t kHalf = kTileCols<T> / 2;
    Tile<T> next;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kHalf; ++i) {
      next[2 * i] = hn::InterleaveLower(TileTag<T>(), tile[i], tile[i + kHalf]);
      next[2 * i + 1] = hn::InterleaveUpper(TileTag<T>(), tile[i], tile[i + kHalf]);
    }
    return shuffle<T, Side / 2>(next);
  }
}

template <typename T>
HWY_INLINE void transpose_tile(int64_t row, int64_t col, Target target, Source source) {
  const std::byte* from = source.data + row * source.row_stride + col * kBytes<T>;
  std::byte* to = target.data + col * target.row_stride + row * kBytes<T>;
  Tile<T> tile;
#pragma GCC unroll 16
  for (int64_t i = 0; i < kTileCols<T>; ++i) {
    tile[i] = load_row_of_each_square<T>(from + i * source.row_stride, source.row_stride);
  }
  const Tile<T> turned = shuffle<T, kTileCols<T> >(tile);
#pragma GCC unroll 16
  for (int64_t i = 0; i < kTileCols<T>; ++i) store(turned[i], to + i * target.row_stride);
}

// Covers what it can of the block with whole tiles, and returns that extent.
template <typename T>
Extent transpose_tiles(Extent extent, Target target, Source source) {
  // A band of rows fills a cache line of the target before that is evicted.
  constexpr int64_t kBandRows = 64 / sizeof(T);
  const int64_t rows = extent.rows - extent.rows % kTileRows<T>;
  const int64_t cols = extent.cols - extent.cols % kTileCols<T>;
  for (int64_t band = 0; band < rows; band += kBandRows) {
    const int64_t band_end = std::min(band + kBandRows, rows);
    for (int64_t col = 0; col < cols; col += kTileCols<T>) {
      for (int64_t row = band; row < band_end; row += kTileRows<T>) {
        transpose_tile<T>(row, col, target, source);
      }
    }
  }
  return {.rows = rows, .cols = cols};
}

#endif

template <typename T>
void transpose(Extent extent, Target target, const Source* sources) {
  if (extent.rows <= 0 || extent.cols <= 0) return;
  const Source source = sources[0];
  if ((extent.cols == 1 && source.row_stride == kBytes<T>) ||
      (extent.rows == 1 && target.row_stride == kBytes<T> && !source.splat)) {
    std::memcpy(target.data, source.data, extent.rows * extent.cols * sizeof(T));
    return;
  }
  const Extent done = source.splat ? Extent{} : transpose_tiles<T>(extent, target, source);
  transpose_elements<T>(0, done.cols, {.rows = done.rows, .cols = extent.cols}, target, source);
  transpose_elements<T>(done.rows, 0, extent, target, source);
}

Kernel find_transpose_kernel(int element_bytes) {
  if (element_bytes == 1) return transpose<uint8_t>;
  if (element_bytes == 2) return transpose<uint16_t>;
  if (element_bytes == 4) return transpose<uint32_t>;
  throw std::invalid_argument("elements must have 1, 2 or 4 bytes");
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_transpose_kernel);

Kernel transpose_kernel(int element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_transpose_kernel)(element_bytes);
}

}  // namespace drypod::simd
#endif
