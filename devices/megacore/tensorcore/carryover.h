#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "drypod/core/base/payload.h"
#include "drypod/devices/megacore/tensorcore/core.h"

namespace drypod::megacore {

// The semaphore counts of one chip that outlive a kernel. A barrier semaphore's last until the
// execution ends. A semaphore that a kernel returns is a handle, whose count lasts until taken.
class Carryover {
 public:
  // Before a run: writes handles into the results that are new semaphores.
  void begin(int64_t execution, const Program& program, std::span<const Payload> bindings);
  // Moves counts to a core before it runs, and back afterwards.
  void restore(Core& core, std::span<const Payload> bindings);
  void save(Core& core, std::span<const Payload> bindings);

 private:
  // By collective id or handle, then core. Zeros are left out.
  using Counts = std::map<std::pair<int32_t, int32_t>, int64_t>;

  template <typename Visit>
  void for_each_lasting(const Program& program, std::span<const Payload> bindings,
                        const Visit& visit);

  int64_t execution_ = 0;
  Counts barriers_;
  Counts handles_;
  int16_t last_handle_ = 0;
};

}  // namespace drypod::megacore
