#pragma once

#include <map>
#include <span>
#include <vector>

#include "drypod/devices/megacore/chip/array_mark.h"
#include "drypod/devices/megacore/chip/core.h"

namespace drypod::megacore {

// The DMAs that one chip's kernels have started, and left for later kernels to wait for. The
// emulator has moved their data already; this finds the accesses that race with them on hardware.
// Not thread-safe.
//
// Waits on a handle are taken to end its DMAs oldest first. Each kernel's cores get a probe, which
// compares their accesses with the ends of those DMAs that lie in the kernel's operands.
class OpenTransfers {
 public:
  using Handles = std::map<int32_t, int32_t>;  // of the current kernel, by its semaphore

  struct End {
    uint64_t home;  // of its array
    Region region;
    bool writes;
    Site site;
  };
  struct Transfer {
    CoreId owner;  // of the semaphore
    int32_t handle;
    int64_t amount;
    std::vector<End> ends;
  };

  bool empty() const { return transfers_.empty(); }
  void clear() { *this = {}; }

  // Call before a run, and then after it, once its results are final.
  void watch(const devices::Launch::Local& chip, std::span<Core* const> cores,
             const Handles& handles);
  void update(const devices::Launch::Local& chip, std::span<Core* const> cores,
              const Handles& handles);

 private:
  void add(const devices::Launch::Local& chip, Core& core, const Port::Transfer& transfer,
           int32_t handle);
  void drop_awaited(Core& core, int32_t semaphore, int32_t handle);

  std::vector<Transfer> transfers_;                   // oldest first
  std::map<uint64_t, ArrayMark> marks_;               // by home
  std::map<uint64_t, std::vector<int32_t>> buffers_;  // of the current kernel, by home
};

}  // namespace drypod::megacore
