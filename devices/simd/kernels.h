#pragma once

#include <cstddef>
#include <cstdint>

#include "drypod/core/tensor/element_type.h"

// Loops over two-dimensional blocks, compiled for every SIMD target and chosen at run time.
// No pointer needs any alignment beyond its element's, and no byte outside a block is touched.
// They keep no state, so any thread may call them.
namespace drypod::simd {

inline constexpr int kLaneBytes = 4;

struct Extent {
  int64_t rows;
  int64_t cols;
};

// A row's elements are adjacent, unless `splat` is set: then each row is one repeated element.
struct Source {
  const std::byte* data;
  int64_t row_stride;  // in bytes; may be 0
  bool splat;
};

struct Target {
  std::byte* data;
  int64_t row_stride;  // in bytes; may be 0
};

// Rows are processed in order, and a source may be the target itself if their elements have one
// size. So a target and a source that share one row, with stride 0, accumulate over the rows.
// An element's result does not depend on its position or on the block's shape, except that which
// NaN comes of two NaNs is open.
using Kernel = void (*)(Extent extent, Target target, const Source* sources);

// Operations on 32-bit lanes. Comparisons give 0 or 1. None can trap. kRsqrt and the
// transcendental functions are within 3 ULP, and all other arithmetic is correctly rounded.
// Subnormals follow the calling thread's floating-point mode.
enum class LaneOp : uint8_t {
  // Two integers. A shift by 32 or more, taken as unsigned, shifts every bit out. x / 0 is all
  // ones and x % 0 is x; INT32_MIN / -1 wraps.
  kAddI,
  kSubI,
  kMulI,
  kDivS,
  kDivU,
  kRemS,
  kRemU,
  kAnd,
  kOr,
  kXor,
  kShl,
  kShrS,
  kShrU,
  kMinS,
  kMinU,
  kMaxS,
  kMaxU,
  kEqI,
  kNeI,
  kLtS,
  kLtU,
  kLeS,
  kLeU,
  // One integer.
  kAbsI,
  kCountLeadingZeros,
  kPopCount,
  kSToF,
  kUToF,
  // Two floats. kMinF and kMaxF propagate NaN and order -0 below +0; the Num forms ignore NaN.
  // Comparisons are false on NaN, but for kNeF and kUnordered, which are true.
  kAddF,
  kSubF,
  kMulF,
  kDivF,
  kRemF,
  kMinF,
  kMaxF,
  kMinNumF,
  kMaxNumF,
  kPow,
  kAtan2,
  kCopySign,
  kEqF,
  kNeF,
  kLtF,
  kLeF,
  kUnordered,
  // One float. kRound rounds halves away from zero. Conversions to integers truncate and
  // saturate; NaN gives the largest value. kRoundToBf16 is f32 to bf16 and back.
  kNegF,
  kAbsF,
  kCeil,
  kFloor,
  kTrunc,
  kRound,
  kRoundEven,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kExp,
  kExp2,
  kExpm1,
  kLog,
  kLog2,
  kLog1p,
  kTanh,
  kLogistic,
  kSin,
  kCos,
  kTan,
  kErf,
  kNotFinite,
  kFToS,
  kFToU,
  kRoundToBf16,
  // sources[0] != 0 ? sources[1] : sources[2]
  kSelect,
};

Kernel lane_kernel(LaneOp op);

// From `type`, as it is stored, to 32-bit lanes: f32 for a float, and for an integer i32, extended
// by sign or by zeros. Exact.
Kernel widen_kernel(ElementType type, bool sign_extend);

// From 32-bit lanes to `type`. Integers keep their low bits. Floats round to nearest even, as
// ml_dtypes does, except that bf16 flushes subnormals and turns every NaN into 0x7FC0.
Kernel narrow_kernel(ElementType type);

// For fields of 1 or 2 bytes in 32-bit words, whose lowest bit sources[1] gives. One takes the
// field out of sources[0]. The other gives sources[2] with that field replaced by sources[0].
Kernel extract_kernel(int bytes);
Kernel insert_kernel(int bytes);

// sources[2] where the float sources[0] is NaN or equals sources[1], and INT32_MAX elsewhere.
Kernel index_if_equal_kernel();

// Folds each row of sources[0] into the one element of the target's row. `op` is an add, multiply,
// min, max, and, or or xor, and rows are not empty.
Kernel row_reduce_kernel(LaneOp op);

// Writes source(r, c) to target(c, r), for elements of 1, 2 or 4 bytes. `extent` is the source's.
Kernel transpose_kernel(int element_bytes);

}  // namespace drypod::simd
