#include "drypod/devices/simd/tensix_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensix_rows.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kColumns = 16;
constexpr int64_t kRowVectors = kColumns / kLanes;
constexpr int64_t kStripRows = 4;
constexpr int64_t kStripVectors = kStripRows * kRowVectors;

HWY_INLINE U32 load_cells(const uint32_t* from) { return hn::LoadU(Tag<uint32_t>(), from); }
HWY_INLINE void store_cells(U32 cells, uint32_t* to) { hn::StoreU(cells, Tag<uint32_t>(), to); }

void widen(const std::byte* from, size_t count, uint32_t* to) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store_cells(hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t>(), load<U16>(from + 2 * i))), to + i);
  }
  for (; i < count; ++i) {
    uint16_t half = 0;
    std::memcpy(&half, from + 2 * i, sizeof half);
    to[i] = uint32_t{half} << 16;
  }
}

size_t multiply(Cells left, Cells right, uint32_t* out, size_t rows, bool to_bf16) {
  const U32 half = u32(to_bf16 ? 0x8000 : 0);
  const U32 kept = u32(to_bf16 ? 0xFFFF0000 : ~0U);
  const U32 right_bits = u32(right.bits);
  for (size_t row = 0; row < rows; row += kStripRows) {
    uint32_t* const strip = out + row * kColumns;
    HWY_ALIGN float factors[kStripRows * kColumns];
    F32 sums[kStripVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kStripVectors; ++i) {
      const U32 cells = load_cells(left.data + row * kColumns + i * kLanes);
      hn::Store(as<float>(hn::And(cells, u32(left.bits))), Tag<float>(), factors + i * kLanes);
      sums[i] = as<float>(load_cells(strip + i * kLanes));
    }
#pragma GCC unroll 2
    for (int64_t k = 0; k < kColumns; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < kStripVectors; ++i) {
        const U32 cells = load_cells(right.data + k * kColumns + i % kRowVectors * kLanes);
        sums[i] = hn::MulAdd(f32(factors[i / kRowVectors * kColumns + k]),
                             as<float>(hn::And(cells, right_bits)), sums[i]);
      }
    }
    // An infinity or a NaN in any sum shows in the total.
    F32 total = sums[0];
#pragma GCC unroll 8
    for (int i = 1; i < kStripVectors; ++i) total = hn::Add(total, sums[i]);
    if (!hn::AllTrue(Tag<float>(), hn::Eq(hn::Sub(total, total), f32(0)))) return row;
#pragma GCC unroll 8
    for (int i = 0; i < kStripVectors; ++i) {
      store_cells(hn::And(hn::Add(as<uint32_t>(sums[i]), half), kept), strip + i * kLanes);
    }
  }
  return rows;
}

void multiply_add(Cells a, const uint32_t* b, Cells c, uint32_t* out, bool keeps_negative_zero) {
  const F32 zero = f32(keeps_negative_zero ? -0.0F : 0.0F);
  for (int64_t i = 0; i < 2 * kColumns; i += kLanes) {
    const F32 sum = hn::MulAdd(as<float>(hn::Xor(load_cells(a.data + i), u32(a.bits))),
                               as<float>(load_cells(b + i)),
                               as<float>(hn::Xor(load_cells(c.data + i), u32(c.bits))));
    const F32 result =
        hn::IfThenElse(hn::Eq(sum, sum), hn::Add(sum, zero), as<float>(u32(0x7FC00000)));
    store_cells(as<uint32_t>(result), out + i);
  }
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(widen);
HWY_EXPORT(multiply);
HWY_EXPORT(multiply_add);

void widen_halves(const std::byte* from, size_t count, uint32_t* to) {
  HWY_DYNAMIC_DISPATCH(widen)(from, count, to);
}

size_t multiply_rows(Cells left, Cells right, uint32_t* out, size_t rows, bool to_bf16) {
  return HWY_DYNAMIC_DISPATCH(multiply)(left, right, out, rows, to_bf16);
}

void multiply_add_lanes(Cells a, const uint32_t* b, Cells c, uint32_t* out,
                        bool keeps_negative_zero) {
  HWY_DYNAMIC_DISPATCH(multiply_add)(a, b, c, out, keeps_negative_zero);
}

}  // namespace drypod::simd
#endif
