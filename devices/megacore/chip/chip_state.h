#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "drypod/devices/megacore/chip/core.h"
#include "drypod/devices/megacore/chip/core_copies.h"
#include "drypod/devices/megacore/chip/open_transfers.h"

namespace drypod::megacore {

// What one chip keeps from kernel to kernel. The Device owns it, and lends it to one run at a time;
// it is not thread-safe.
//
// That is the counts of two kinds of semaphore. A barrier semaphore keeps its count until the
// execution ends. A semaphore that a kernel returns is named by a handle, and keeps its count until
// a later kernel takes it. Within an execution, it also keeps the DMAs that are still in flight on
// handles, and the other cores' copies of arrays in VMEM and SMEM.
class ChipState {
 public:
  // A semaphore of the current kernel whose count outlives it.
  struct Persistent {
    int32_t semaphore;
    bool is_barrier;
    int32_t id;  // the collective id, or the handle
  };

  // Call before a run. Writes handles into the results that are new semaphores.
  std::vector<Persistent> begin(int64_t execution, const Executable& executable,
                                std::span<const Payload> bindings);
  // Moves the state to the chip's cores before they run, and back once the results are final.
  void restore(const devices::Launch::Local& chip, std::span<Core* const> cores,
               std::span<const Persistent> semaphores);
  void save(const devices::Launch::Local& chip, std::span<Core* const> cores,
            std::span<const Persistent> semaphores);

  bool has_open_transfers() const { return !transfers_.empty(); }

 private:
  // By id, then core. Zeros are left out.
  using Counts = std::map<int32_t, std::map<CoreId, int64_t>>;

  void restore_counts(Core& core, std::span<const Persistent> semaphores);
  void save_counts(Core& core, std::span<const Persistent> semaphores);

  int64_t execution_ = 0;
  Counts barriers_;
  Counts handles_;
  int16_t last_handle_ = 0;
  OpenTransfers transfers_;
  CoreCopies copies_;
};

}  // namespace drypod::megacore
