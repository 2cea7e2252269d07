#pragma once

#include <array>
#include <cstdint>

#include "drypod/devices/tile/tensix/configuration.h"

namespace drypod::tile::tensix {

// A register of the vector unit: four rows of eight lanes.
inline constexpr uint32_t kLanes = 32;
struct alignas(64) Lanes : std::array<uint32_t, kLanes> {};
// A bit for each lane.
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~0U;

template <typename Function>
Lanes each_lane(const Function& function) {
  Lanes lanes;
  for (uint32_t i = 0; i < kLanes; ++i) lanes[i] = function(i);
  return lanes;
}

inline Lanes splat(uint32_t bits) {
  return each_lane([bits](uint32_t) { return bits; });
}

// Shifts by a varying amount do not vectorise everywhere, and this table does.
inline constexpr auto kLaneBits = [] {
  std::array<LaneMask, kLanes> bits{};
  for (uint32_t i = 0; i < kLanes; ++i) bits[i] = 1U << i;
  return bits;
}();

template <typename Predicate>
LaneMask lanes_where(const Predicate& predicate) {
  LaneMask mask = 0;
  for (uint32_t i = 0; i < kLanes; ++i) mask |= kLaneBits[i] & (predicate(i) ? ~0U : 0);
  return mask;
}

inline Lanes select(LaneMask mask, const Lanes& chosen, const Lanes& other) {
  if (mask == kAllLanes) return chosen;
  return each_lane([&](uint32_t i) {
    return other[i] ^ ((other[i] ^ chosen[i]) & ((mask & kLaneBits[i]) != 0 ? ~0U : 0));
  });
}

// The instructions of the vector unit that only compute a value.
class LaneArithmetic {
 public:
  // The registers that the instruction names. `d` is the one that takes the result.
  struct Operands {
    const Lanes& a;
    const Lanes& b;
    const Lanes& c;
    const Lanes& d;
  };

  explicit LaneArithmetic(Architecture architecture) : architecture_(architecture) { seed(0); }

  void seed(uint32_t value);
  // Throws Unsupported.
  Lanes compute(Instruction instruction, const Operands& in);

 private:
  Lanes multiply_add(const Lanes& a, const Lanes& b, const Lanes& c, uint32_t negations) const;
  Lanes round(Instruction instruction, const Operands& in);
  Lanes random();

  Architecture architecture_;
  Lanes random_;
};

}  // namespace drypod::tile::tensix
