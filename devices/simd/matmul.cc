// Products of 32-bit floats and integers.
//
// A tile of sums stays in 12 registers while it runs over a panel of the right factor, which is
// packed so that it fits the first-level cache whatever its stride. Every element is summed in the
// order of k, wherever it lies in a tile. So its bits do not depend on how a product is cut into
// blocks, which a BLAS does not promise.

#include "drypod/devices/simd/matmul.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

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

// Copies the block of `factor` that starts at `row` and `col` into rows that are `stride` apart.
template <typename T>
HWY_INLINE void pack(Factor<T> factor, int64_t row, int64_t col, Extent size, T* to,
                     int64_t stride) {
  constexpr int64_t kBytes = sizeof(T);
  if (factor.transposed) {
    const Source columns = {
        .data = reinterpret_cast<const std::byte*>(factor.data + col * factor.row_stride + row),
        .row_stride = factor.row_stride * kBytes};
    const Target rows = {.data = reinterpret_cast<std::byte*>(to), .row_stride = stride * kBytes};
    return transpose_kernel(kBytes)({.rows = size.cols, .cols = size.rows}, rows, &columns);
  }
  const T* from = factor.data + row * factor.row_stride + col;
  for (int64_t i = 0; i < size.rows; ++i, from += factor.row_stride, to += stride) {
    __builtin_prefetch(from + size.cols + kTileCols - 1, 0, 2);  // for the next panel
    int64_t done = 0;
    for (; done + kLanes <= size.cols; done += kLanes) {
      hn::StoreU(hn::LoadU(Tag<T>(), from + done), Tag<T>(), to + done);
    }
    for (; done < size.cols; ++done) to[done] = from[done];
  }
}

// Rows of kTileCols elements, padded with zeros.
template <typename T>
struct Panel {
  HWY_ALIGN std::array<T, kSumLength * kTileCols> elements;
  int64_t depth;
  int64_t cols;
};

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

template <typename T>
void multiply_band(const T* lhs, int64_t rows, const Panel<T>& panel, T* out, int64_t out_stride,
                   bool accumulate) {
  int64_t row = 0;
  const auto take = [&]<int64_t Rows>() {
    for (; row + Rows <= rows; row += Rows) {
      multiply_rows<Rows>(lhs + row * kSumLength, panel, out + row * out_stride, out_stride,
                          accumulate);
    }
  };
  take.template operator()<kTileRows>();
  take.template operator()<4>();
  take.template operator()<2>();
  take.template operator()<1>();
}

template <typename T>
void multiply(MatmulShape shape, Factor<T> lhs, Factor<T> rhs, T* out, bool accumulate) {
  if (shape.k == 0 && !accumulate) std::fill_n(out, shape.m * shape.n, 0);
  thread_local std::vector<T> spare(kBandRows * kSumLength);
  Panel<T> panel;
  for (int64_t row = 0; row < shape.m; row += kBandRows) {
    const int64_t rows = std::min(kBandRows, shape.m - row);
    for (int64_t k = 0; k < shape.k; k += kSumLength) {
      panel.depth = std::min(kSumLength, shape.k - k);
      const T* band = spare.data();
      if (!lhs.transposed && lhs.row_stride == kSumLength) {
        band = lhs.data + row * kSumLength;
      } else {
        pack(lhs, row, k, {rows, panel.depth}, spare.data(), kSumLength);
      }
      for (int64_t col = 0; col < shape.n; col += kTileCols) {
        panel.cols = std::min(kTileCols, shape.n - col);
        if (panel.cols < kTileCols) std::fill_n(panel.elements.data(), panel.depth * kTileCols, 0);
        pack(rhs, k, col, {panel.depth, panel.cols}, panel.elements.data(), kTileCols);
        multiply_band(band, rows, panel, out + row * shape.n + col, shape.n, accumulate || k > 0);
      }
    }
  }
}

void multiply_floats(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out,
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
HWY_EXPORT(multiply_integers);

void matmul(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out, bool accumulate) {
  HWY_DYNAMIC_DISPATCH(multiply_floats)(shape, lhs, rhs, out, accumulate);
}

void matmul(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
            bool accumulate) {
  HWY_DYNAMIC_DISPATCH(multiply_integers)(shape, lhs, rhs, out, accumulate);
}

}  // namespace drypod::simd
#endif
