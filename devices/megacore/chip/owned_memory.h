#pragma once

#include <cstddef>
#include <functional>
#include <map>

#include "drypod/core/base/payload.h"

namespace drypod::megacore {

// The memory of a run that a transport may use in place, since a payload keeps it alive. That
// leaves out a caller's borrowed arrays: MPI cannot be made to let go of memory when a job fails.
// Only `add` changes it, before any core runs.
class OwnedMemory {
 public:
  // A shorter DMA is quicker to copy.
  static constexpr size_t kLeastBytes = 128 << 10;

  void add(const Payload& block) {
    if (block.size() < kLeastBytes || block.is_borrowed()) return;
    blocks_[block.data() + block.size()] = block;
  }

  // Empty unless all of it is in one block, and there is enough.
  Payload share(const std::byte* first, size_t bytes) const {
    const auto block = blocks_.upper_bound(first);
    if (bytes < kLeastBytes || block == blocks_.end() || std::less()(first, block->second.data()) ||
        std::less()(block->first, first + bytes)) {
      return {};
    }
    return block->second.slice(first - block->second.data(), bytes);
  }

 private:
  std::map<const std::byte*, Payload> blocks_;  // by end
};

}  // namespace drypod::megacore
