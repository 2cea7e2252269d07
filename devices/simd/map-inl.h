// Turns a function of vectors into a Kernel.

// No include guard: a source includes this once for each instruction set.

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "drypod/devices/simd/kernels.h"
#include "drypod/devices/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drypod::simd::HWY_NAMESPACE {

// Reads along one row of a source. A splat is a vector's worth of copies with a step of 0, so one
// loop serves every mix of splats and plain rows.
template <typename V>
struct Cursor {
  static constexpr int64_t kElementBytes = sizeof(hn::TFromV<V>);

  const std::byte* at;
  int64_t step;
};

template <typename V>
HWY_INLINE Cursor<V> open_row(const Source& source, int64_t row, std::byte* copies) {
  const std::byte* start = source.data + row * source.row_stride;
  if (!source.splat) return {start, kLanes * Cursor<V>::kElementBytes};
  store(load_one<V>(start), copies);
  return {copies, 0};
}

template <auto Op, typename Out, typename... In>
HWY_INLINE void map_row(int64_t cols, std::byte* out, Cursor<In>... in) {
  constexpr int64_t kBytes = sizeof(hn::TFromV<Out>);
  const int64_t rest = cols & (kLanes - 1);
  for (const std::byte* end = out + (cols - rest) * kBytes; out != end; out += kLanes * kBytes) {
    store(Op(load<In>(in.at)...), out);
    ((in.at += in.step), ...);
  }
  if (HWY_UNLIKELY(rest != 0)) store_few(Op(load_few<In>(in.at, rest)...), out, rest);
}

// Whether each row takes up where the last one ended. If so, `source` may be read as one row.
HWY_INLINE bool rows_join(const Source& source, int64_t cols, int64_t element_bytes) {
  if (source.row_stride == 0) return source.splat || cols == 1;
  return source.row_stride == cols * element_bytes && (!source.splat || cols == 1);
}

template <auto Op, typename Out, typename... In, size_t... I>
HWY_NOINLINE void map_rows(Extent extent, Target target, const Source* given,
                           std::index_sequence<I...> /*unused*/) {
  if (extent.rows <= 0 || extent.cols <= 0) return;
  // A copy, which stores to the target cannot alias.
  std::array<Source, sizeof...(In)> sources = {given[I]...};
  if (target.row_stride == extent.cols * Cursor<Out>::kElementBytes &&
      (rows_join(sources[I], extent.cols, Cursor<In>::kElementBytes) && ...)) {
    extent = {.rows = 1, .cols = extent.rows * extent.cols};
    ((sources[I].splat = sources[I].row_stride == 0), ...);
  }
  HWY_ALIGN std::array<std::array<std::byte, sizeof(U32)>, sizeof...(In)> copies;
  for (int64_t row = 0; row < extent.rows; ++row) {
    map_row<Op, Out>(extent.cols, target.data + row * target.row_stride,
                     open_row<In>(sources[I], row, copies[I].data())...);
  }
}

template <auto Op, typename Out, typename... In, size_t... I>
HWY_INLINE void map_block(Out (* /*signature*/)(In...), Extent extent, Target target,
                          const Source* sources, std::index_sequence<I...> indices) {
  if (extent.rows == 1 && extent.cols == 1) {
    store_one(Op(load_one<In>(sources[I].data)...), target.data);
  } else {
    map_rows<Op, Out, In...>(extent, target, sources, indices);
  }
}

// For the rare operands that only the C library can take.
template <auto Function, typename... In>
HWY_NOINLINE F32 lane_by_lane(In... operands) {
  const auto lanes_of = [](F32 x) HWY_ATTR {
    std::array<float, kLanes> lanes;
    hn::StoreU(x, Tag<float>(), lanes.data());
    return lanes;
  };
  std::array<float, kLanes> results;
  for (int64_t i = 0; i < kLanes; ++i) results[i] = Function(lanes_of(operands)[i]...);
  return hn::LoadU(Tag<float>(), results.data());
}

template <typename Out, typename... In>
std::index_sequence_for<In...> argument_indices(Out (*)(In...));

// The Kernel that applies Op, which takes one vector from each source and treats all lanes alike.
template <auto Op>
void map(Extent extent, Target target, const Source* sources) {
  map_block<Op>(Op, extent, target, sources, decltype(argument_indices(Op))());
}

}  // namespace drypod::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
