#include "drypod/devices/memory/pool.h"

#include <sys/mman.h>

#include <memory>
#include <utility>

namespace drypod::memory {
namespace {

constexpr size_t kSmallestKept = size_t{64} << 10;  // malloc reuses smaller blocks well
constexpr size_t kMostIdleBytes = size_t{512} << 20;

}  // namespace

Payload Pool::take(size_t size) {
  if (size < kSmallestKept || size > kMostIdleBytes) return Payload::allocate(size);
  const Payload block = idle_->find_or_allocate(size);
  return Payload::adopt({block.data(), [idle = idle_, block](void*) { idle->give_back(block); }},
                        block.bytes());
}

Payload Pool::Idle::find_or_allocate(size_t size) {
  const std::scoped_lock lock(mutex);
  const auto node = blocks.extract(size);
  if (!node) return Payload::allocate(size);
  bytes -= size;
  return node.mapped();
}

void Pool::Idle::give_back(Payload block) {
  const size_t size = block.size();
  const std::scoped_lock lock(mutex);
  if (bytes + size > kMostIdleBytes) {
    blocks.clear();
    bytes = 0;
  }
  bytes += size;
  blocks.emplace(size, std::move(block));
}

void expect_to_fill(std::span<std::byte> memory) {
  constexpr size_t kLargePage = size_t{2} << 20;
  void* first = memory.data();
  size_t size = memory.size();
  if (std::align(kLargePage, kLargePage, first, size) == nullptr) return;
  madvise(first, size / kLargePage * kLargePage, MADV_HUGEPAGE);
}

}  // namespace drypod::memory
