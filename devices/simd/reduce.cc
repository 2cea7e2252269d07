// Folds rows, in an order that does not depend on the vector width.

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "drypod/devices/simd/families.h"
#include "drypod/devices/simd/float_format.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce.cc"
#include <hwy/foreach_target.h>

#include "drypod/devices/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {
namespace {

// The number of partial results. It fixes the order of a fold, so it is the same on every target.
constexpr int64_t kPartials = 16;
constexpr int64_t kVectors = kPartials / kLanes;
constexpr int64_t kElementBytes = 4;
constexpr int64_t kVectorBytes = kLanes * kElementBytes;
constexpr int64_t kGroupBytes = kPartials * kElementBytes;
static_assert(kPartials % kLanes == 0);

template <typename V>
using Partials = std::array<V, kVectors>;

template <auto Op, typename V>
HWY_INLINE void fold_group(Partials<V>& partials, const std::byte* group) {
  for (int64_t i = 0; i < kVectors; ++i) {
    partials[i] = Op(partials[i], load<V>(group + i * kVectorBytes));
  }
}

// Folds partial i + Distance into partial i, and so on with half the distance, down to one.
template <auto Op, int64_t Distance, typename V>
HWY_INLINE void fold_halves(Partials<V>& partials) {
  if constexpr (Distance >= kLanes) {
    for (int64_t i = 0; i < Distance / kLanes; ++i) {
      partials[i] = Op(partials[i], partials[i + Distance / kLanes]);
    }
  } else {
    const I32 others = hn::Iota(Tag<int32_t>(), 0) ^ i32(Distance);
    const auto indices = hn::IndicesFromVec(hn::DFromV<V>(), others);
    partials[0] = Op(partials[0], hn::TableLookupLanes(partials[0], indices));
  }
  if constexpr (Distance > 1) fold_halves<Op, Distance / 2>(partials);
}

template <typename V>
HWY_INLINE void fill_group(V value, std::byte* group) {
  for (int64_t i = 0; i < kVectors; ++i) store(value, group + i * kVectorBytes);
}

template <typename V>
V operand_of(V (*)(V, V));

// Identity holds the bits of the value that Op ignores. It pads a row to a whole group.
template <auto Op, uint32_t Identity>
void reduce(Extent extent, Target target, const Source* sources) {
  using V = decltype(operand_of(Op));
  const V identity = as<hn::TFromV<V>>(u32(Identity));
  const Source source = sources[0];
  const int64_t groups = extent.cols / kPartials;
  const size_t rest_bytes = extent.cols % kPartials * kElementBytes;
  const int64_t step = source.splat ? 0 : kGroupBytes;
  HWY_ALIGN std::array<std::byte, kGroupBytes> copies;
  HWY_ALIGN std::array<std::byte, kGroupBytes> padded;
  fill_group(identity, padded.data());

  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* at = source.data + row * source.row_stride;
    if (source.splat) {
      fill_group(load_one<V>(at), copies.data());
      at = copies.data();
    }
    Partials<V> partials;
    for (int64_t i = 0; i < kVectors; ++i) partials[i] = identity;
    for (int64_t group = 0; group < groups; ++group, at += step) fold_group<Op>(partials, at);
    if (rest_bytes != 0) {
      copy_short<kGroupBytes / 2, kElementBytes>(at, padded.data(), rest_bytes);
      fold_group<Op>(partials, padded.data());
    }
    fold_halves<Op, kPartials / 2>(partials);
    store_one(partials[0], target.data + row * target.row_stride);
  }
}

Kernel find_row_reduce_kernel(LaneOp op) {
  using enum LaneOp;
  static constexpr KernelTable kKernels{
      {kAddI, reduce<add<U32>, 0>},
      {kMulI, reduce<multiply<U32>, 1>},
      {kAnd, reduce<bit_and, UINT32_MAX>},
      {kOr, reduce<bit_or, 0>},
      {kXor, reduce<bit_xor, 0>},
      {kMinS, reduce<min_integer<I32>, INT32_MAX>},
      {kMinU, reduce<min_integer<U32>, UINT32_MAX>},
      {kMaxS, reduce<max_integer<I32>, static_cast<uint32_t>(INT32_MIN)>},
      {kMaxU, reduce<max_integer<U32>, 0>},
      {kAddF, reduce<add<F32>, kF32Sign>},
      {kMulF, reduce<multiply<F32>, power_of_two_bits(0)>},
      {kMinF, reduce<min_float, kF32Infinity>},
      {kMaxF, reduce<max_float, kF32Sign | kF32Infinity>},
      {kMinNumF, reduce<min_number, kF32QuietNan>},
      {kMaxNumF, reduce<max_number, kF32QuietNan>},
  };
  return kKernels[op];
}

}  // namespace
}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drypod::simd {

HWY_EXPORT(find_row_reduce_kernel);

Kernel row_reduce_kernel(LaneOp op) {
  const Kernel kernel = HWY_DYNAMIC_DISPATCH(find_row_reduce_kernel)(op);
  if (kernel == nullptr) throw std::invalid_argument("this operation cannot fold a row");
  return kernel;
}

}  // namespace drypod::simd
#endif
