// Products in 32-bit lanes, of floats and of integers. bf16 is widened as it is packed.
//
// A tile of sums stays in 12 registers while it runs over a panel of the right factor, which is
// packed so that it fits the first-level cache whatever its stride. Every element is summed in the
// order of k, wherever it lies in a tile. So its bits do not depend on how a product is cut into
// blocks, which a BLAS does not promise.

#include "drypod/devices/simd/matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "drypod/devices/simd/bf16_matmul.h"
#include "drypod/devices/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileRows = 6;
constexpr int64_t kTileCols = 2 * kLanes;
// A run of so many rows of the left factor fits the second-level cache.
constexpr int64_t kBandRows = 86 * kTileRows;

// So many panels are packed together, so that each row of the right factor is read in whole cache
// lines.
constexpr int64_t kPanelsAtOnce = 128 / kTileCols;

// Rows of kTileCols elements, padded with zeros.
template <typename T>
struct Panel {
  alignas(64) std::array<T, kSumLength * kTileCols> elements;
  int64_t depth;
  int64_t cols;
};

template <typename T>
HWY_INLINE Vector<T> load_lanes(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}
HWY_INLINE F32 load_lanes(const Bf16* from) {
  return as<float>(hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t>(), hn::LoadU(Tag<Bf16>(), from))));
}

template <typename Stored, typename T>
HWY_INLINE void copy_row(const Stored* from, int64_t count, T* to) {
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    hn::StoreU(load_lanes(from + done), Tag<T>(), to + done);
  }
  for (; done < count; ++done) {
    if constexpr (std::is_same_v<Stored, Bf16>) {
      to[done] = std::bit_cast<float>(uint32_t{from[done]} << 16);
    } else {
      to[done] = from[done];
    }
  }
}

// The block of `factor` that starts at `row` and `col`, with the elements of each row adjacent. It
// lasts until the thread's next call.
template <typename Stored>
Factor<Stored> block_of(Factor<Stored> factor, int64_t row, int64_t col, Extent size) {
  if (!factor.transposed) return {factor.data + row * factor.row_stride + col, factor.row_stride};
  constexpr int64_t kBytes = sizeof(Stored);
  thread_local std::vector<Stored> turned(kBandRows * kSumLength);
  const Source columns = {
      .data = reinterpret_cast<const std::byte*>(factor.data + col * factor.row_stride + row),
      .row_stride = factor.row_stride * kBytes};
  transpose_kernel(kBytes)({.rows = size.cols, .cols = size.rows},
                           {reinterpret_cast<std::byte*>(turned.data()), size.cols * kBytes},
                           &columns);
  return {turned.data(), size.cols};
}

template <typename Stored, typename T>
void pack_panels(Factor<Stored> block, Extent size, Panel<T>* panels) {
  constexpr int64_t kRowsAhead = 8;
  const int64_t whole = size.cols / kTileCols;
  const int64_t rest = size.cols % kTileCols;
  for (int64_t i = 0; i * kTileCols < size.cols; ++i) {
    panels[i].depth = size.rows;
    panels[i].cols = i < whole ? kTileCols : rest;
  }
  if (rest != 0) std::fill_n(panels[whole].elements.data(), size.rows * kTileCols, 0);
  const Stored* from = block.data;
  for (int64_t k = 0; k < size.rows; ++k, from += block.row_stride) {
    for (int64_t i = 0; i < whole; ++i) {
      __builtin_prefetch(from + kRowsAhead * block.row_stride + i * kTileCols);
      copy_row(from + i * kTileCols, kTileCols, panels[i].elements.data() + k * kTileCols);
    }
    if (rest != 0) {
      copy_row(from + whole * kTileCols, rest, panels[whole].elements.data() + k * kTileCols);
    }
  }
}

HWY_INLINE F32 multiply_add(F32 a, F32 b, F32 sum) { return hn::MulAdd(a, b, sum); }

// Unsigned, so that it wraps.
HWY_INLINE I32 multiply_add(I32 a, I32 b, I32 sum) {
  return as<int32_t>(as<uint32_t>(a) * as<uint32_t>(b) + as<uint32_t>(sum));
}

template <typename T>
HWY_INLINE void deliver(Vector<T> sum, T* out, bool accumulate) {
  if (accumulate) sum = multiply_add(hn::LoadU(Tag<T>(), out), hn::Set(Tag<T>(), 1), sum);
  hn::StoreU(sum, Tag<T>(), out);
}

// Rows by kTileCols elements of `out`. The rows of `lhs` are kSumLength apart.
template <int64_t Rows, typename T>
HWY_NOINLINE void multiply_tile(const T* lhs, const Panel<T>& panel, T* out, int64_t out_stride,
                                bool accumulate) {
  const Tag<T> tag;
  std::array<Vector<T>, Rows> left;
  std::array<Vector<T>, Rows> right;
#pragma GCC unroll 6
  for (int64_t row = 0; row < Rows; ++row) {
    left[row] = right[row] = hn::Zero(tag);
    __builtin_prefetch(out + row * out_stride);
    __builtin_prefetch(out + row * out_stride + kTileCols - 1);
  }
  const int64_t depth = panel.depth;
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k) {
    const Vector<T> rhs_left = hn::Load(tag, panel.elements.data() + k * kTileCols);
    const Vector<T> rhs_right = hn::Load(tag, panel.elements.data() + k * kTileCols + kLanes);
#pragma GCC unroll 6
    for (int64_t row = 0; row < Rows; ++row) {
      const Vector<T> factor = hn::Set(tag, lhs[row * kSumLength + k]);
      left[row] = multiply_add(factor, rhs_left, left[row]);
      right[row] = multiply_add(factor, rhs_right, right[row]);
    }
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < Rows; ++row) {
    deliver(left[row], out + row * out_stride, accumulate);
    deliver(right[row], out + row * out_stride + kLanes, accumulate);
  }
}

// Rows by panel.cols elements of `out`. A tile that would stick out is computed on the stack.
template <int64_t Rows, typename T>
void multiply_rows(const T* lhs, const Panel<T>& panel, T* out, int64_t out_stride,
                   bool accumulate) {
  if (panel.cols == kTileCols) return multiply_tile<Rows>(lhs, panel, out, out_stride, accumulate);
  std::array<T, Rows * kTileCols> tile{};
  for (int64_t row = 0; accumulate && row < Rows; ++row) {
    std::copy_n(out + row * out_stride, panel.cols, tile.data() + row * kTileCols);
  }
  multiply_tile<Rows>(lhs, panel, tile.data(), kTileCols, accumulate);
  for (int64_t row = 0; row < Rows; ++row) {
    std::copy_n(tile.data() + row * kTileCols, panel.cols, out + row * out_stride);
  }
}

// Two rows have too few sums to hide the multiply-add's latency, so eight rows go as four and four.
template <typename T>
void multiply_band(const T* lhs, int64_t rows, const Panel<T>& panel, T* out, int64_t out_stride,
                   bool accumulate) {
  int64_t row = 0;
  const auto take = [&]<int64_t Rows>(int64_t end) {
    for (; row + Rows <= end; row += Rows) {
      multiply_rows<Rows>(lhs + row * kSumLength, panel, out + row * out_stride, out_stride,
                          accumulate);
    }
  };
  take.template operator()<kTileRows>(rows % kTileRows == 2 ? rows - 8 : rows);
  take.template operator()<4>(rows);
  take.template operator()<2>(rows);
  take.template operator()<1>(rows);
}

// Returns rows that are kSumLength apart. They last until the thread's next call.
template <typename T, typename Stored>
const T* pack_band(Factor<Stored> lhs, int64_t row, int64_t col, Extent size) {
  if constexpr (std::is_same_v<Stored, T>) {
    if (!lhs.transposed && lhs.row_stride == kSumLength) return lhs.data + row * kSumLength;
  }
  thread_local std::vector<T> band(kBandRows * kSumLength);
  const Factor<Stored> block = block_of(lhs, row, col, size);
  for (int64_t i = 0; i < size.rows; ++i) {
    copy_row(block.data + i * block.row_stride, size.cols, band.data() + i * kSumLength);
  }
  return band.data();
}

template <typename Stored, typename T>
void multiply(MatmulShape shape, Factor<Stored> lhs, Factor<Stored> rhs, T* out, bool accumulate) {
  if (shape.k == 0 && !accumulate) std::fill_n(out, shape.m * shape.n, 0);
  thread_local std::vector<Panel<T>> panels(kPanelsAtOnce);
  for (int64_t row = 0; row < shape.m; row += kBandRows) {
    const int64_t rows = std::min(kBandRows, shape.m - row);
    for (int64_t k = 0; k < shape.k; k += kSumLength) {
      const int64_t depth = std::min(kSumLength, shape.k - k);
      const T* const band = pack_band<T>(lhs, row, k, {rows, depth});
      for (int64_t col = 0; col < shape.n; col += kPanelsAtOnce * kTileCols) {
        const Extent slab{depth, std::min(kPanelsAtOnce * kTileCols, shape.n - col)};
        pack_panels(block_of(rhs, k, col, slab), slab, panels.data());
        for (int64_t i = 0; i * kTileCols < slab.cols; ++i) {
          multiply_band(band, rows, panels[i], out + row * shape.n + col + i * kTileCols, shape.n,
                        accumulate || k > 0);
        }
      }
    }
  }
}

void multiply_floats(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out,
                     bool accumulate) {
  multiply(shape, lhs, rhs, out, accumulate);
}

void multiply_widened(MatmulShape shape, Factor<Bf16> lhs, Factor<Bf16> rhs, float* out,
                      bool accumulate) {
  multiply(shape, lhs, rhs, out, accumulate);
}

void multiply_integers(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
                       bool accumulate) {
  multiply(shape, lhs, rhs, out, accumulate);
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_widened);
HWY_EXPORT(multiply_integers);

void matmul(MatmulShape shape, Factor<Bf16> lhs, Factor<Bf16> rhs, float* out, bool accumulate) {
  if (has_bf16_dot_product()) return multiply_pairs(shape, lhs, rhs, out, accumulate);
  HWY_DYNAMIC_DISPATCH(multiply_widened)(shape, lhs, rhs, out, accumulate);
}

void matmul(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out, bool accumulate) {
  HWY_DYNAMIC_DISPATCH(multiply_floats)(shape, lhs, rhs, out, accumulate);
}

void matmul(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
            bool accumulate) {
  HWY_DYNAMIC_DISPATCH(multiply_integers)(shape, lhs, rhs, out, accumulate);
}

}  // namespace drypod::simd
#endif
