#include "devices/simd/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "devices/simd/tiled_matmul.h"

namespace drypod::simd {
namespace {

// Confines OpenBLAS to the calling thread, and says whether it is worth calling. On a processor
// newer than itself it falls back to its SSE3 code, which it names Prescott.
bool prepare_openblas() {
  openblas_set_num_threads(1);
  return std::string_view(openblas_get_corename()) != "Prescott";
}

// Computes the product if it has no terms or no elements.
template <typename T>
bool finish_if_empty(MatmulShape shape, T* out, bool accumulate) {
  if (shape.m > 0 && shape.n > 0 && shape.k > 0) return false;
  if (!accumulate) std::fill_n(out, shape.m * shape.n, T{0});
  return true;
}

CBLAS_TRANSPOSE orientation(Factor<float> factor) {
  return factor.transposed ? CblasTrans : CblasNoTrans;
}

}  // namespace

void matmul(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out, bool accumulate) {
  static const bool kUseOpenblas = prepare_openblas();
  if (finish_if_empty(shape, out, accumulate)) return;
  if (!kUseOpenblas) {
    tiled_matmul(shape, lhs, rhs, out, accumulate);
    return;
  }
  const auto n = static_cast<blasint>(shape.n);
  cblas_sgemm(CblasRowMajor, orientation(lhs), orientation(rhs), static_cast<blasint>(shape.m), n,
              static_cast<blasint>(shape.k), 1, lhs.data, static_cast<blasint>(lhs.row_stride),
              rhs.data, static_cast<blasint>(rhs.row_stride), accumulate ? 1 : 0, out, n);
}

void matmul(MatmulShape shape, Factor<int32_t> lhs, Factor<int32_t> rhs, int32_t* out,
            bool accumulate) {
  if (!finish_if_empty(shape, out, accumulate)) tiled_matmul(shape, lhs, rhs, out, accumulate);
}

}  // namespace drypod::simd
