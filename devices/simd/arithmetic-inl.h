// The operations that serve both lane by lane and to fold a row.

// No include guard: a source includes this once for each instruction set.

#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {

template <typename V>
HWY_INLINE V add(V a, V b) {
  return hn::Add(a, b);
}

template <typename V>
HWY_INLINE V multiply(V a, V b) {
  return hn::Mul(a, b);
}

HWY_INLINE U32 bit_and(U32 a, U32 b) { return hn::And(a, b); }
HWY_INLINE U32 bit_or(U32 a, U32 b) { return hn::Or(a, b); }
HWY_INLINE U32 bit_xor(U32 a, U32 b) { return hn::Xor(a, b); }

template <typename V>
HWY_INLINE V min_integer(V a, V b) {
  return hn::Min(a, b);
}

template <typename V>
HWY_INLINE V max_integer(V a, V b) {
  return hn::Max(a, b);
}

// a < b ? a : b, so b if either is NaN. Only on x86 is that what Highway's Min does.
HWY_INLINE F32 lesser_or_second(F32 a, F32 b) {
#if HWY_TARGET <= HWY_SSSE3
  return hn::Min(a, b);
#else
  return hn::IfThenElse(hn::Lt(a, b), a, b);
#endif
}

// The two orders disagree only on zeros and NaN, and there the union of their bits is -0 or a NaN.
HWY_INLINE F32 min_float(F32 a, F32 b) {
  return hn::Or(lesser_or_second(a, b), lesser_or_second(b, a));
}

HWY_INLINE F32 max_float(F32 a, F32 b) { return hn::Neg(min_float(hn::Neg(a), hn::Neg(b))); }

HWY_INLINE F32 unless_nan(F32 x, F32 otherwise) {
  return hn::IfThenElse(hn::IsNaN(x), otherwise, x);
}

HWY_INLINE F32 min_number(F32 a, F32 b) { return min_float(unless_nan(a, b), unless_nan(b, a)); }
HWY_INLINE F32 max_number(F32 a, F32 b) { return max_float(unless_nan(a, b), unless_nan(b, a)); }

}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
