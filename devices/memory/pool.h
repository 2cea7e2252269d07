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
  // Returns `size` uninitialised bytes.
  Payload take(size_t size);
  void give_back(Payload block);

 private:
  std::mutex mutex_;
  std::multimap<size_t, Payload> idle_;
  size_t idle_bytes_ = 0;
};

// Asks the kernel to back memory that is about to be written whole with large pages.
void expect_to_fill(std::span<std::byte> memory);

}  // namespace drypod::memory
