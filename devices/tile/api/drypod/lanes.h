#pragma once

// Whole tiles of the vector unit as values, for writing its functions as formulas.

#include "drypod/compute.h"

namespace drypod::lanes {

using abi::Lane;

struct Handle {
  uint32_t id;  // a tile of Dst, or a temporary
};

template <typename T>
struct Tile : Handle {
  DRYPOD_API explicit Tile(Handle handle) : Handle(handle) {}
  template <typename Number>
    requires(__is_same(Number, T))
  DRYPOD_API Tile(Number value) : Handle{call(abi::Call::kSplat, bits_of(value))} {}
};
using Ints = Tile<int>;
using Floats = Tile<float>;

DRYPOD_API Handle apply(Lane op, Handle a, Handle b, Handle c) {
  return {call(abi::Call::kLanes, static_cast<uint32_t>(op), a.id, b.id, c.id)};
}

// `mode` is a VectorMode. R changes the upper faces of the tile, C the left ones, and RC all four.
// The others leave it to the function, which covers one face.
template <typename T>
DRYPOD_API void keep(uint32_t dst, Tile<T> value,
                     uint32_t mode = static_cast<uint32_t>(ckernel::VectorMode::RC)) {
  using enum ckernel::VectorMode;
  const auto faces = static_cast<ckernel::VectorMode>(mode);
  const abi::KeepOptions options{.holds_floats = __is_same(T, float),
                                 .skips_right_faces = faces != RC && faces != R,
                                 .skips_lower_faces = faces != RC && faces != C};
  call(abi::Call::kKeep, dst, value.id, bits_of(options));
}

#define DRYPOD_LANES_1(Result, name, Operand, op) \
  DRYPOD_API Result name(Operand a) { return Result(apply(Lane::op, a, a, a)); }
#define DRYPOD_LANES_2(Result, name, Operand, op) \
  DRYPOD_API Result name(Operand a, Operand b) { return Result(apply(Lane::op, a, b, b)); }

// clang-format off
#define DRYPOD_LANES_ORDER(Type, suffix, equal)                                       \
  DRYPOD_LANES_2(Ints, is_equal, Type, equal)                                         \
  DRYPOD_LANES_2(Ints, is_less, Type, kLt##suffix)                                    \
  DRYPOD_LANES_2(Ints, is_at_most, Type, kLe##suffix)                                 \
  DRYPOD_LANES_2(Type, smaller, Type, kMin##suffix)                                   \
  DRYPOD_LANES_2(Type, larger, Type, kMax##suffix)
// clang-format on

DRYPOD_LANES_2(Floats, operator+, Floats, kAddF)
DRYPOD_LANES_2(Floats, operator-, Floats, kSubF)
DRYPOD_LANES_2(Floats, operator*, Floats, kMulF)
DRYPOD_LANES_2(Floats, operator/, Floats, kDivF)
DRYPOD_LANES_2(Floats, remainder_of, Floats, kRemF)
DRYPOD_LANES_2(Floats, power_of, Floats, kPow)
DRYPOD_LANES_2(Floats, angle_of, Floats, kAtan2)
DRYPOD_LANES_2(Floats, with_sign_of, Floats, kCopySign)
DRYPOD_LANES_1(Floats, operator-, Floats, kNegF)
DRYPOD_LANES_ORDER(Floats, F, kEqF)

DRYPOD_LANES_2(Ints, operator+, Ints, kAddI)
DRYPOD_LANES_2(Ints, operator-, Ints, kSubI)
DRYPOD_LANES_2(Ints, operator*, Ints, kMulI)
DRYPOD_LANES_2(Ints, operator/, Ints, kDivS)
DRYPOD_LANES_2(Ints, operator%, Ints, kRemS)
DRYPOD_LANES_2(Ints, shifted_right_logically, Ints, kShrU)
DRYPOD_LANES_2(Ints, operator&, Ints, kAnd)
DRYPOD_LANES_2(Ints, operator|, Ints, kOr)
DRYPOD_LANES_2(Ints, operator^, Ints, kXor)
DRYPOD_LANES_2(Ints, operator<<, Ints, kShl)
DRYPOD_LANES_2(Ints, operator>>, Ints, kShrS)
DRYPOD_LANES_ORDER(Ints, S, kEqI)

// A function of one value, by its name in abi::Lane.
template <Lane kOp, typename Result = Floats>
DRYPOD_API Result map(Handle a) {
  return Result(apply(kOp, a, a, a));
}

DRYPOD_API Floats choose(Ints condition, Floats yes, Floats no) {
  return Floats(apply(Lane::kSelect, condition, yes, no));
}
DRYPOD_API Ints choose(Ints condition, Ints yes, Ints no) {
  return Ints(apply(Lane::kSelect, condition, yes, no));
}
DRYPOD_API Handle scan(Lane op, Handle a, abi::Scan order) {
  return {call(abi::Call::kScan, static_cast<uint32_t>(op), a.id, order)};
}
DRYPOD_API Floats truth(Ints condition) { return map<Lane::kSToF>(condition); }

}  // namespace drypod::lanes
