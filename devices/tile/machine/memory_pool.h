#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace drypod::tile {

// Large blocks of zeros, whose pages cost nothing until they are touched. A few are kept for reuse,
// since clearing a page is much quicker than faulting it in. Thread-safe.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  using Block = std::shared_ptr<std::byte>;  // its last owner returns it to the pool

  explicit MemoryPool(size_t block_bytes) : block_bytes_(block_bytes) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  Block take();

 private:
  void give_back(std::byte* block);
  void clear(std::byte* block) const;

  size_t block_bytes_;
  std::mutex mutex_;
  std::vector<std::byte*> spare_;
};

}  // namespace drypod::tile
