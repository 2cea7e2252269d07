#pragma once

#include <cstdint>
#include <set>
#include <utility>

#include "program.h"

namespace drypod::checks::test {

// The lines of two accesses that are under way at once, lowest first. Line 0 is a chip's entry.
using LinePair = std::pair<uint32_t, uint32_t>;

struct Faults {
  std::set<LinePair> races;
  bool can_hang = false;
  bool can_finish = false;
  int64_t states = 0;
};

// Visits every state that the program can reach, sharing no logic with the checker. A DMA raises
// each of its semaphores one unit at a time. If `in_order`, a remote DMA makes no progress until
// those before it, from its core to its chip, are done.
//
// Takes at most 6 cores of 15 ops, and 6 DMAs of amounts up to 3, on buffers of 64 elements.
Faults search_schedules(const Program& program, bool in_order);

}  // namespace drypod::checks::test
