#pragma once

#include <array>
#include <cstdint>

#include "drypod/devices/tile/machine/l1.h"

namespace drypod::tile {

// Records one processor's loads from L1 and stores to it in the shadow memory. The adjacent
// accesses of one instruction are merged first, so a loop over an array costs one record. Only the
// core's thread may call it.
class ScalarAccesses {
 public:
  ScalarAccesses(Issuer& issuer, L1& l1) : issuer_(issuer), l1_(l1) {}

  // The issuer's site must be the instruction's.
  void add(uint32_t pc, uint32_t address, uint32_t bytes, bool is_store, bool is_poll);
  // Call before the issuer's clock changes or is handed out, and before another processor runs.
  void flush();

 private:
  struct Range {
    uint32_t pc = 0;
    uint32_t site = 0;
    uint32_t begin = 0;
    uint32_t end = 0;
    bool is_store = false;
  };

  void record(Range& range);

  Issuer& issuer_;
  L1& l1_;
  std::array<Range, 8> ranges_;
  bool has_ranges_ = false;
  bool has_stores_ = false;
  bool has_signalled_ = false;
};

}  // namespace drypod::tile
