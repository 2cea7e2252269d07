#pragma once

#include <map>
#include <span>
#include <vector>

#include "drypod/devices/megacore/chip/array_mark.h"
#include "drypod/devices/megacore/chip/core.h"

namespace drypod::megacore {

// Each core has its own copy of an array that XLA keeps in VMEM or SMEM. The caller holds the first
// core's, and this keeps the others' between kernels. Not thread-safe.
//
// An array is recognised by its first core's contents, and among equals by its address, which
// changes if XLA copies it. One that XLA computed, or that is not recognised, is the same on every
// core.
class CoreCopies {
 public:
  void clear() { arrays_.clear(); }

  // Call before a run, and then after it, once its results are final.
  void restore(const devices::Launch::Local& chip, std::span<Core* const> cores);
  void save(const devices::Launch::Local& chip, std::span<Core* const> cores);

 private:
  using Copies = std::map<CoreId, std::vector<std::byte>>;
  struct Array {
    ArrayMark mark;
    Copies copies;
  };

  const Array* find(const ArrayMark& mark) const;

  std::vector<Array> arrays_;          // oldest first
  std::map<int32_t, Copies> current_;  // by buffer, as the current kernel found them
};

}  // namespace drypod::megacore
