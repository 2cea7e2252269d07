#pragma once

#include <cstdint>
#include <vector>

#include "drypod/devices/tile/machine/issuer.h"

namespace drypod::tile {

// The order that the coprocessor's banks and semaphores, and the mailboxes, give a core's
// processors. Events are small numbers. Only the core's thread may call it.
class Handoffs {
 public:
  void signal(Issuer& issuer, uint32_t event);
  // Orders the issuer after the event's signals, but for the last `spare`.
  void await(Issuer& issuer, uint32_t event, uint32_t spare);

 private:
  // A wait with more to spare is ordered after the oldest. That can hide a race, but invents none.
  static constexpr uint32_t kKept = 4;

  struct History {
    int64_t count = 0;
    std::array<int64_t, abi::kProcessors> awaited{};
    std::vector<VectorClock> clocks;  // a ring
  };

  History& history_of(uint32_t event);

  std::vector<History> histories_;
};

}  // namespace drypod::tile
