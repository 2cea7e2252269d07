// Names for one target's vectors, and the small helpers that all kernels share.

// Highway includes this once for each instruction set, so the include guard toggles.
#if defined(DRYPOD_SIMD_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DRYPOD_SIMD_VECTORS_INL_H
#undef DRYPOD_SIMD_VECTORS_INL_H
#else
#define DRYPOD_SIMD_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Every vector has as many lanes as a register has 32-bit words, whatever its element.
template <typename T>
using Tag = hn::Rebind<T, hn::ScalableTag<uint32_t>>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;

using F32 = Vector<float>;
using I32 = Vector<int32_t>;
using U32 = Vector<uint32_t>;
using U16 = Vector<uint16_t>;
using U8 = Vector<uint8_t>;

inline constexpr int64_t kLanes = hn::MaxLanes(Tag<uint32_t>());

HWY_INLINE F32 f32(float x) { return hn::Set(Tag<float>(), x); }
HWY_INLINE I32 i32(int32_t x) { return hn::Set(Tag<int32_t>(), x); }
HWY_INLINE U32 u32(uint32_t x) { return hn::Set(Tag<uint32_t>(), x); }

// The same bits, as lanes of T.
template <typename T, typename V>
HWY_INLINE Vector<T> as(V v) {
  return hn::BitCast(Tag<T>(), v);
}

// `mask`, to select between vectors of T.
template <typename T, typename M>
HWY_INLINE auto mask_for(M mask) {
  return hn::RebindMask(Tag<T>(), mask);
}

template <typename V>
HWY_INLINE V load(const std::byte* from) {
  return hn::LoadU(hn::DFromV<V>(), reinterpret_cast<const hn::TFromV<V>*>(from));
}

template <typename V>
HWY_INLINE void store(V v, std::byte* to) {
  hn::StoreU(v, hn::DFromV<V>(), reinterpret_cast<hn::TFromV<V>*>(to));
}

// One element, in every lane.
template <typename V>
HWY_INLINE V load_one(const std::byte* from) {
  hn::TFromV<V> element;
  std::memcpy(&element, from, sizeof element);
  return hn::Set(hn::DFromV<V>(), element);
}

template <typename V>
HWY_INLINE void store_one(V v, std::byte* to) {
  const hn::TFromV<V> element = hn::GetLane(v);
  std::memcpy(to, &element, sizeof element);
}

// Copies fewer than 2 * Step bytes, a multiple of Unit, more cheaply than memcpy.
template <size_t Step, size_t Unit>
HWY_INLINE void copy_short(const std::byte* from, std::byte* to, size_t bytes) {
  if constexpr (Step >= Unit) {
    if (bytes >= Step) {
      std::memcpy(to, from, Step);
      std::memcpy(to + bytes - Step, from + bytes - Step, Step);
    } else {
      copy_short<Step / 2, Unit>(from, to, bytes);
    }
  }
}

// Out of line, since a copy in every kernel would take much of the time to compile them.
template <size_t Bytes>
HWY_NOINLINE void copy_few(const std::byte* from, std::byte* to, int64_t count) {
  copy_short<kLanes * Bytes / 2, Bytes>(from, to, count * Bytes);
}

// These touch only `count` elements, where 0 < count < kLanes. The other lanes repeat the first,
// so they cannot send an operation down a slow path.
template <typename V>
HWY_INLINE V load_few(const std::byte* from, int64_t count) {
  constexpr size_t kBytes = sizeof(hn::TFromV<V>);
  const V first = load_one<V>(from);
  if (count == 1) return first;
  HWY_ALIGN std::array<std::byte, kLanes * kBytes> lanes;
  store(first, lanes.data());
  copy_few<kBytes>(from, lanes.data(), count);
  return load<V>(lanes.data());
}

template <typename V>
HWY_INLINE void store_few(V v, std::byte* to, int64_t count) {
  constexpr size_t kBytes = sizeof(hn::TFromV<V>);
  if (count == 1) return store_one(v, to);
  HWY_ALIGN std::array<std::byte, kLanes * kBytes> lanes;
  store(v, lanes.data());
  copy_few<kBytes>(lanes.data(), to, count);
}

}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
