// Products of floats, by OpenBLAS.

#include "drypod/devices/simd/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "drypod/devices/simd/instruction_set.h"

namespace drypod::simd {
namespace {

// OpenBLAS goes by the processor's model, and gives one newer than itself SSE3 code, at a third
// of the speed. This goes by its features. Null leaves the choice to OpenBLAS.
const char* best_kernels() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!is_allowed(InstructionSet::kAvx2)) return "Prescott";
  if (is_allowed(InstructionSet::kAvx512) && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    return "SkylakeX";
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "Haswell";
#endif
  return nullptr;
}

CBLAS_TRANSPOSE orientation(Factor<float> factor) {
  return factor.transposed ? CblasTrans : CblasNoTrans;
}

}  // namespace

// What our copy of OpenBLAS calls in place of getenv, before any static initialiser has run.
// With a count of one, it starts no thread.
extern "C" const char* drypod_openblas_setting(const char* name) {
  const std::string_view setting = name;
  if (setting == "OPENBLAS_NUM_THREADS") return "1";
  const char* given = std::getenv(name);
  return given == nullptr && setting == "OPENBLAS_CORETYPE" ? best_kernels() : given;
}

void matmul(MatmulShape shape, Factor<float> lhs, Factor<float> rhs, float* out, bool accumulate) {
  // BLAS refuses the stride of a matrix without columns.
  if (shape.m == 0 || shape.n == 0 || shape.k == 0) {
    if (!accumulate) std::fill_n(out, shape.m * shape.n, 0.0F);
    return;
  }
  const auto n = static_cast<blasint>(shape.n);
  for (int64_t first = 0; first < shape.k; first += kSumLength) {
    const auto depth = static_cast<blasint>(std::min(kSumLength, shape.k - first));
    cblas_sgemm(CblasRowMajor, orientation(lhs), orientation(rhs), static_cast<blasint>(shape.m), n,
                depth, 1, lhs.data + first * (lhs.transposed ? lhs.row_stride : 1),
                static_cast<blasint>(lhs.row_stride),
                rhs.data + first * (rhs.transposed ? 1 : rhs.row_stride),
                static_cast<blasint>(rhs.row_stride), accumulate || first > 0 ? 1 : 0, out, n);
  }
}

}  // namespace drypod::simd
