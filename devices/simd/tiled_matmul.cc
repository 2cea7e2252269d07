#include "devices/simd/tiled_matmul.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "devices/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/simd/tiled_matmul.cc"
#include <hwy/foreach_target.h>

#include "devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

// A tile of the output stays in 12 registers while it sums over a panel of the right factor, which
// is packed so that it fits the first-level cache whatever its stride.
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileCols = 2 * kLanes;
constexpr int64_t kPanelDepth = 256;

// A matrix from some element on.
template <typename T>
struct View {
  const T* data;
  int64_t row_step;
  int64_t col_step;
};

template <typename T>
HWY_INLINE View<T> view_from(Factor<T> factor, int64_t row, int64_t col) {
  const int64_t row_step = factor.transposed ? 1 : factor.row_stride;
  const int64_t col_step = factor.transposed ? factor.row_stride : 1;
  return {factor.data + row * row_step + col * col_step, row_step, col_step};
}

// Rows of kTileCols elements, padded with zeros.
template <typename T>
struct Panel {
  HWY_ALIGN std::array<T, kPanelDepth * kTileCols> elements;
  int64_t depth;
  int64_t cols;
};

template <typename T>
void pack(View<T> rhs, Panel<T>& panel) {
  for (int64_t k = 0; k < panel.depth; ++k) {
    const T* from = rhs.data + k * rhs.row_step;
    T* to = panel.elements.data() + k * kTileCols;
    if (panel.cols == kTileCols && rhs.col_step == 1) {
      hn::Store(hn::LoadU(Tag<T>(), from), Tag<T>(), to);
      hn::Store(hn::LoadU(Tag<T>(), from + kLanes), Tag<T>(), to + kLanes);
    } else {
      std::fill_n(to, kTileCols, T{0});
      for (int64_t col = 0; col < panel.cols; ++col) to[col] = from[col * rhs.col_step];
    }
  }
}

HWY_INLINE F32 multiply_add(F32 a, F32 b, F32 sum) { return hn::MulAdd(a, b, sum); }
HWY_INLINE I32 multiply_add(I32 a, I32 b, I32 sum) {
  return as<int32_t>(as<uint32_t>(a) * as<uint32_t>(b) + as<uint32_t>(sum));
}

// Rows by kTileCols elements of `out`.
template <int64_t Rows, typename T>
HWY_NOINLINE void multiply_tile(View<T> lhs, const Panel<T>& panel, T* out, int64_t out_stride,
                                bool accumulate) {
  const Tag<T> tag;
  std::array<Vector<T>, Rows> left;
  std::array<Vector<T>, Rows> right;
#pragma GCC unroll 6
  for (int64_t row = 0; row < Rows; ++row) {
    left[row] = accumulate ? hn::LoadU(tag, out + row * out_stride) : hn::Zero(tag);
    right[row] = accumulate ? hn::LoadU(tag, out + row * out_stride + kLanes) : hn::Zero(tag);
  }
  for (int64_t k = 0; k < panel.depth; ++k) {
    const Vector<T> rhs_left = hn::Load(tag, panel.elements.data() + k * kTileCols);
    const Vector<T> rhs_right = hn::Load(tag, panel.elements.data() + k * kTileCols + kLanes);
#pragma GCC unroll 6
    for (int64_t row = 0; row < Rows; ++row) {
      const Vector<T> factor = hn::Set(tag, lhs.data[row * lhs.row_step + k * lhs.col_step]);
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
template <int64_t Rows, typename T>
void multiply_rows(View<T> lhs, const Panel<T>& panel, T* out, int64_t out_stride,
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
void multiply(MatmulShape shape, Factor<T> lhs, Factor<T> rhs, T* out, bool accumulate) {
  Panel<T> panel;
  for (int64_t k = 0; k < shape.k; k += kPanelDepth) {
    const bool adding = accumulate || k > 0;
    panel.depth = std::min(kPanelDepth, shape.k - k);
    for (int64_t col = 0; col < shape.n; col += kTileCols) {
      panel.cols = std::min(kTileCols, shape.n - col);
      pack(view_from(rhs, k, col), panel);
      for (int64_t row = 0; row < shape.m;) {
        const View<T> rows = view_from(lhs, row, k);
        T* tile = out + row * shape.n + col;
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

// Highway cannot export a template.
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

void tiled_matmul(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out,
                  bool accumulate) {
  HWY_DYNAMIC_DISPATCH(multiply_floats)(shape, lhs, rhs, out, accumulate);
}

void tiled_matmul(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
                  bool accumulate) {
  HWY_DYNAMIC_DISPATCH(multiply_integers)(shape, lhs, rhs, out, accumulate);
}

}  // namespace drypod::simd
#endif
