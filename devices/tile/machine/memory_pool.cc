#include "drypod/devices/tile/machine/memory_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

namespace drypod::tile {
namespace {

constexpr size_t kMostSpare = 4;

}  // namespace

MemoryPool::~MemoryPool() {
  for (std::byte* const block : spare_) munmap(block, block_bytes_);
}

MemoryPool::Block MemoryPool::take() {
  const auto release = [pool = shared_from_this()](std::byte* block) { pool->give_back(block); };
  if (std::unique_lock lock(mutex_); !spare_.empty()) {
    std::byte* const block = spare_.back();
    spare_.pop_back();
    lock.unlock();
    clear(block);
    return {block, release};
  }
  void* const block = mmap(nullptr, block_bytes_, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  madvise(block, block_bytes_, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(block), release};
}

void MemoryPool::give_back(std::byte* block) {
  const std::scoped_lock lock(mutex_);
  if (spare_.size() < kMostSpare) {
    spare_.push_back(block);
  } else {
    munmap(block, block_bytes_);
  }
}

// Zeroes the resident pages. The others may be in swap, so they are discarded, which zeroes them
// too.
void MemoryPool::clear(std::byte* block) const {
  const size_t page = getpagesize();
  std::vector<unsigned char> is_resident((block_bytes_ + page - 1) / page);
  mincore(block, block_bytes_, is_resident.data());
  for (size_t first = 0, end = 0; first < is_resident.size(); first = end) {
    while (end < is_resident.size() && is_resident[end] == is_resident[first]) ++end;
    std::byte* const start = block + first * page;
    const size_t bytes = (end - first) * page;
    if (is_resident[first] != 0 || madvise(start, bytes, MADV_DONTNEED) != 0) {
      std::memset(start, 0, bytes);
    }
  }
}

}  // namespace drypod::tile
