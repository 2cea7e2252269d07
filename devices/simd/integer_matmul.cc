// Products of integers, which BLAS does not have.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "drypod/devices/simd/kernels.h"
#include "drypod/devices/simd/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "integer_matmul.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

// A tile of the output stays in 12 registers while it sums over a panel of the right factor, which
// is packed so that it fits the first-level cache whatever its stride.
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileCols = 2 * kLanes;
constexpr int64_t kPanelDepth = 256;

// A matrix from some element on.
struct View {
  const int32_t* data;
  int64_t row_step;
  int64_t col_step;
};

HWY_INLINE View view_from(Factor<int32_t> factor, int64_t row, int64_t col) {
  const int64_t row_step = factor.transposed ? 1 : factor.row_stride;
  const int64_t col_step = factor.transposed ? factor.row_stride : 1;
  return {factor.data + row * row_step + col * col_step, row_step, col_step};
}

// Rows of kTileCols elements, padded with zeros.
struct Panel {
  HWY_ALIGN std::array<int32_t, kPanelDepth * kTileCols> elements;
  int64_t depth;
  int64_t cols;
};

void pack(View rhs, Panel& panel) {
  constexpr int64_t kBytes = sizeof(int32_t);
  if (panel.cols < kTileCols) std::fill_n(panel.elements.data(), panel.depth * kTileCols, 0);
  if (rhs.col_step != 1) {
    const Source columns = {.data = reinterpret_cast<const std::byte*>(rhs.data),
                            .row_stride = rhs.col_step * kBytes};
    const Target rows = {.data = reinterpret_cast<std::byte*>(panel.elements.data()),
                         .row_stride = kTileCols * kBytes};
    transpose_kernel(kBytes)({.rows = panel.cols, .cols = panel.depth}, rows, &columns);
    return;
  }
  for (int64_t k = 0; k < panel.depth; ++k) {
    const int32_t* from = rhs.data + k * rhs.row_step;
    int32_t* to = panel.elements.data() + k * kTileCols;
    if (panel.cols == kTileCols) {
      hn::Store(hn::LoadU(Tag<int32_t>(), from), Tag<int32_t>(), to);
      hn::Store(hn::LoadU(Tag<int32_t>(), from + kLanes), Tag<int32_t>(), to + kLanes);
    } else {
      std::copy_n(from, panel.cols, to);
    }
  }
}

// Unsigned, so that it wraps.
HWY_INLINE I32 multiply_add(I32 a, I32 b, I32 sum) {
  return as<int32_t>(as<uint32_t>(a) * as<uint32_t>(b) + as<uint32_t>(sum));
}

// Rows by kTileCols elements of `out`.
template <int64_t Rows>
HWY_NOINLINE void multiply_tile(View lhs, const Panel& panel, int32_t* out, int64_t out_stride,
                                bool accumulate) {
  const Tag<int32_t> tag;
  std::array<I32, Rows> left;
  std::array<I32, Rows> right;
#pragma GCC unroll 6
  for (int64_t row = 0; row < Rows; ++row) {
    left[row] = accumulate ? hn::LoadU(tag, out + row * out_stride) : hn::Zero(tag);
    right[row] = accumulate ? hn::LoadU(tag, out + row * out_stride + kLanes) : hn::Zero(tag);
  }
  for (int64_t k = 0; k < panel.depth; ++k) {
    const I32 rhs_left = hn::Load(tag, panel.elements.data() + k * kTileCols);
    const I32 rhs_right = hn::Load(tag, panel.elements.data() + k * kTileCols + kLanes);
#pragma GCC unroll 6
    for (int64_t row = 0; row < Rows; ++row) {
      const I32 factor = hn::Set(tag, lhs.data[row * lhs.row_step + k * lhs.col_step]);
      left[row] = multiply_add(factor, rhs_left, left[row]);
      right[row] = multiply_add(factor, rhs_right, right[row]);
    }
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < Rows; ++row) {
    hn::StoreU(left[row], tag, out + row * out_stride);
    hn::StoreU(right[row], tag, out + row * out_stride + kLanes);
  }
}

// Rows by panel.cols elements of `out`. A tile that would stick out is computed on the stack.
template <int64_t Rows>
void multiply_rows(View lhs, const Panel& panel, int32_t* out, int64_t out_stride,
                   bool accumulate) {
  if (panel.cols == kTileCols) return multiply_tile<Rows>(lhs, panel, out, out_stride, accumulate);
  std::array<int32_t, Rows * kTileCols> tile{};
  for (int64_t row = 0; accumulate && row < Rows; ++row) {
    std::copy_n(out + row * out_stride, panel.cols, tile.data() + row * kTileCols);
  }
  multiply_tile<Rows>(lhs, panel, tile.data(), kTileCols, accumulate);
  for (int64_t row = 0; row < Rows; ++row) {
    std::copy_n(tile.data() + row * kTileCols, panel.cols, out + row * out_stride);
  }
}

void multiply(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
              bool accumulate) {
  Panel panel;
  for (int64_t k = 0; k < shape.k; k += kPanelDepth) {
    const bool adding = accumulate || k > 0;
    panel.depth = std::min(kPanelDepth, shape.k - k);
    for (int64_t col = 0; col < shape.n; col += kTileCols) {
      panel.cols = std::min(kTileCols, shape.n - col);
      pack(view_from(rhs, k, col), panel);
      for (int64_t row = 0; row < shape.m;) {
        const View rows = view_from(lhs, row, k);
        int32_t* tile = out + row * shape.n + col;
        if (shape.m - row >= kTileRows) {
          multiply_rows<kTileRows>(rows, panel, tile, shape.n, adding);
          row += kTileRows;
        } else if (shape.m - row >= 2) {
          multiply_rows<2>(rows, panel, tile, shape.n, adding);
          row += 2;
        } else {
          multiply_rows<1>(rows, panel, tile, shape.n, adding);
          row += 1;
        }
      }
    }
  }
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(multiply);

void matmul(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
            bool accumulate) {
  if (shape.k == 0 && !accumulate) std::fill_n(out, shape.m * shape.n, 0);
  HWY_DYNAMIC_DISPATCH(multiply)(shape, lhs, rhs, out, accumulate);
}

}  // namespace drypod::simd
#endif
