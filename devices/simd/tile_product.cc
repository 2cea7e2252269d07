#include "drypod/devices/simd/tile_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tile_product.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/rounding-inl.h"
#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kSide = 32;
// A patch of sums fills about half of the registers.
constexpr int64_t kPatchRows = kLanes == 16 ? 8 : 4;
constexpr int64_t kPatchVectors = 2;

HWY_INLINE void multiply_patch(const float* lhs, const float* rhs, float* out, bool accumulate,
                               bool to_bf16) {
  const Tag<float> tag;
  const auto offset = [](int i) { return i / kPatchVectors * kSide + i % kPatchVectors * kLanes; };
  F32 sums[kPatchRows * kPatchVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kPatchRows * kPatchVectors; ++i) {
    sums[i] = accumulate ? hn::LoadU(tag, out + offset(i)) : f32(0);
  }
  for (int64_t k = 0; k < kSide; ++k) {
#pragma GCC unroll 16
    for (int i = 0; i < kPatchRows * kPatchVectors; ++i) {
      sums[i] = hn::MulAdd(f32(lhs[i / kPatchVectors * kSide + k]),
                           hn::LoadU(tag, rhs + k * kSide + i % kPatchVectors * kLanes), sums[i]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kPatchRows * kPatchVectors; ++i) {
    const F32 sum = to_bf16 ? as<float>(hn::ShiftLeft<16>(bf16_code(sums[i]))) : sums[i];
    hn::StoreU(sum, tag, out + offset(i));
  }
}

void multiply(const float* lhs, const float* rhs, float* out, bool accumulate, bool to_bf16) {
  for (int64_t row = 0; row < kSide; row += kPatchRows) {
    for (int64_t column = 0; column < kSide; column += kPatchVectors * kLanes) {
      multiply_patch(lhs + row * kSide, rhs + column, out + row * kSide + column, accumulate,
                     to_bf16);
    }
  }
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(multiply);

void multiply_tiles(const float* lhs, const float* rhs, float* out, bool accumulate, bool to_bf16) {
  HWY_DYNAMIC_DISPATCH(multiply)(lhs, rhs, out, accumulate, to_bf16);
}

}  // namespace drypod::simd
#endif
