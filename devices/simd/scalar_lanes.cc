// Operations that run one lane at a time, in the same code on every target.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "drypod/devices/simd/families.h"

namespace drypod::simd {
namespace {

template <typename T>
T element(const Source& source, int64_t row, int64_t col) {
  T value;
  std::memcpy(&value, source.data + row * source.row_stride + (source.splat ? 0 : col * sizeof(T)),
              sizeof(T));
  return value;
}

template <typename T>
T apply(T (*op)(T), const Source* sources, int64_t row, int64_t col) {
  return op(element<T>(sources[0], row, col));
}

template <typename T>
T apply(T (*op)(T, T), const Source* sources, int64_t row, int64_t col) {
  return op(element<T>(sources[0], row, col), element<T>(sources[1], row, col));
}

template <auto Op>
void each_lane(Extent extent, Target target, const Source* sources) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    // Backwards, since a splat may be the first element of the target's own row.
    for (int64_t col = extent.cols - 1; col >= 0; --col) {
      const auto result = apply(Op, sources, row, col);
      std::memcpy(target.data + row * target.row_stride + col * sizeof result, &result,
                  sizeof result);
    }
  }
}

int32_t divide_signed(int32_t a, int32_t b) {
  if (b == 0) return -1;
  return b == -1 ? static_cast<int32_t>(-int64_t{a}) : a / b;
}

int32_t remainder_signed(int32_t a, int32_t b) {
  if (b == 0) return a;
  return b == -1 ? 0 : a % b;
}

uint32_t divide_unsigned(uint32_t a, uint32_t b) { return b == 0 ? UINT32_MAX : a / b; }
uint32_t remainder_unsigned(uint32_t a, uint32_t b) { return b == 0 ? a : a % b; }

}  // namespace

Kernel scalar_lane_kernel(LaneOp op) {
  using enum LaneOp;
  static constexpr KernelTable kKernels{
      {kDivS, each_lane<divide_signed>},
      {kDivU, each_lane<divide_unsigned>},
      {kRemS, each_lane<remainder_signed>},
      {kRemU, each_lane<remainder_unsigned>},
      {kRemF, each_lane<fmodf>},
      {kPow, each_lane<powf>},
      {kAtan2, each_lane<atan2f>},
      {kTan, each_lane<tanf>},
  };
  return kKernels[op];
}

}  // namespace drypod::simd
