#pragma once

#include <optional>
#include <span>
#include <vector>

#include "drypod/devices/checks/copy_key.h"
#include "drypod/devices/checks/inputs.h"

namespace drypod::checks {

// Follows what one core's DMAs put where, to tell when two of them write the same bytes from one
// source. Values are never compared. Not thread-safe.
//
// It remembers the last few parts of each buffer that were filled from a source that never changes.
// So it also recognises a second fill with the same bytes, and two DMAs from different copies.
class CopyTracker {
 public:
  // `kernel` must outlive it.
  CopyTracker(const DebugInfo& kernel, CoreId core)
      : kernel_(kernel), core_(core), buffers_(kernel.buffers.size()) {}

  // Sets the `copy_key` of the DMA's `writes`. `is_private` says that no other core writes its
  // target.
  void add_transfer(const devices::Dma& dma, std::span<Access> writes, bool is_private);
  void add_write(int32_t buffer, const Region& region);

  // Whether a DMA's write found its own bytes already there.
  bool is_refill(const Access& write) const;

 private:
  struct Fill {
    Region region;
    uint64_t copy_key;
    std::optional<Provenance> provenance;  // if it is one run
    bool is_repeat;
  };
  struct Contents {
    uint64_t version = 0;  // counts the writes
    std::vector<Fill> fills;
  };

  std::optional<Provenance> provenance_of(const devices::Dma& dma, const Region& to) const;
  uint64_t key_of(const devices::Dma& dma) const;

  const DebugInfo& kernel_;
  CoreId core_;
  std::vector<Contents> buffers_;
};

}  // namespace drypod::checks
