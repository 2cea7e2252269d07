#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "drypod/core/base/payload.h"
#include "drypod/devices/megacore/chip/core.h"

namespace drypod::megacore {

// What one chip keeps from kernel to kernel. The Device owns it, and lends it to one run at a time;
// it is not thread-safe.
//
// That is the counts of two kinds of semaphore. A barrier semaphore keeps its count until the
// execution ends. A semaphore that a kernel returns is named by a handle, and keeps its count until
// a later kernel takes it.
class ChipState {
 public:
  // Before a run: writes handles into the results that are new semaphores.
  void begin(int64_t execution, const Executable& executable, std::span<const Payload> bindings);
  // Moves counts to a core before it runs, and back afterwards.
  void restore(Core& core, std::span<const Payload> bindings);
  void save(Core& core, std::span<const Payload> bindings);

 private:
  // By collective id or handle, then core. Zeros are left out.
  using Counts = std::map<int32_t, std::map<CoreId, int64_t>>;

  template <typename Visit>
  void for_each_persistent(const Executable& executable, std::span<const Payload> bindings,
                           const Visit& visit);

  int64_t execution_ = 0;
  Counts barriers_;
  Counts handles_;
  int16_t last_handle_ = 0;
};

}  // namespace drypod::megacore
