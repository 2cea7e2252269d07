#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <span>

#include "drypod/core/base/payload.h"

namespace drypod::memory {

// Keeps the memory of finished kernels for the next ones, which would otherwise spend much of
// their time in page faults. Thread-safe.
class Pool {
 public:
  // Returns `size` uninitialised bytes. They come back to the pool when the last copy of the
  // payload is destroyed, which must be before the pool is.
  Payload take(size_t size);

 private:
  Payload find_or_allocate(size_t size);
  void give_back(Payload block);

  std::mutex mutex_;
  std::multimap<size_t, Payload> idle_;
  size_t idle_bytes_ = 0;
};

// Asks the operating system to back memory that is about to be written whole with large pages.
void expect_to_fill(std::span<std::byte> memory);

}  // namespace drypod::memory
