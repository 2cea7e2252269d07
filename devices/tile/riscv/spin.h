#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "drypod/devices/tile/riscv/hart.h"

namespace drypod::tile::riscv {

// For each instruction, whether it is a poll: a load from a fixed address in a short loop, whose
// value decides a branch of that loop.
std::vector<bool> find_polls(std::span<const Instruction> code);

// A loop that cannot end while certain words of memory keep their values.
struct Spin {
  std::map<uint32_t, uint32_t> words;  // by address
  uint32_t pc = 0;                     // of its last load from L1, or else of any part of it

  bool holds(const AddressSpace& memory) const;
};

// Runs the hart a little further to see whether it is spinning, so that it can be blocked and the
// deadlock check can see it. `step` runs one instruction, or returns false if that would have an
// effect beyond registers and memory.
//
// It first finds a lap: a path that returns to the current instruction. The registers and words
// that a lap changes, such as a count of laps, are said to drift. Further laps pass that mark on
// through each instruction. If no branch, address or call depends on anything that drifts, and a
// lap makes nothing new drift, then every later lap takes the same path for as long as the words of
// L1 that it loads keep their values.
std::optional<Spin> find_spin(Hart& hart, const std::function<bool()>& step);

}  // namespace drypod::tile::riscv
