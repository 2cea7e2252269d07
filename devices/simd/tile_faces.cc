#include "drypod/devices/simd/tile_faces.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tile_faces.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

// Calls `move(index in the faces, index in the rows)` for each vector.
template <typename Move>
HWY_INLINE void for_each_vector(const Move& move) {
  for (int64_t face = 0; face < 4; ++face) {
    const int64_t corner = face / 2 * 512 + face % 2 * 16;
#pragma GCC unroll 16
    for (int64_t i = 0; i < 256; i += kLanes) move(face * 256 + i, corner + i / 16 * 32 + i % 16);
  }
}

void widen(const std::byte* faces, float* rows) {
  for_each_vector([&](int64_t from, int64_t to) HWY_ATTR {
    const U32 wide = hn::PromoteTo(Tag<uint32_t>(), load<U16>(faces + 2 * from));
    hn::StoreU(as<float>(hn::ShiftLeft<16>(wide)), Tag<float>(), rows + to);
  });
}

void join(const std::byte* faces, float* rows) {
  for_each_vector([&](int64_t from, int64_t to) HWY_ATTR {
    hn::StoreU(load<F32>(faces + 4 * from), Tag<float>(), rows + to);
  });
}

void split(const float* rows, std::byte* faces) {
  for_each_vector([&](int64_t to, int64_t from)
                      HWY_ATTR { store(hn::LoadU(Tag<float>(), rows + from), faces + 4 * to); });
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(widen);
HWY_EXPORT(join);
HWY_EXPORT(split);

void widen_bf16_faces(const std::byte* faces, float* rows) {
  HWY_DYNAMIC_DISPATCH(widen)(faces, rows);
}
void join_faces(const std::byte* faces, float* rows) { HWY_DYNAMIC_DISPATCH(join)(faces, rows); }
void split_faces(const float* rows, std::byte* faces) { HWY_DYNAMIC_DISPATCH(split)(rows, faces); }

}  // namespace drypod::simd
#endif
