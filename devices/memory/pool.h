#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "drypod/core/base/payload.h"

namespace drypod::memory {

// Keeps the memory of finished kernels for the next ones, which would otherwise spend much of
// their time in page faults. Thread-safe.
class Pool {
 public:
  // Returns `size` uninitialised bytes. They come back to the pool when the last copy of the
  // payload is destroyed.
  Payload take(size_t size);

 private:
  // A transport may hold a block for longer than the pool lives.
  struct Idle {
    Payload find_or_allocate(size_t size);
    void give_back(Payload block);

    std::mutex mutex;
    std::multimap<size_t, Payload> blocks;
    size_t bytes = 0;
  };

  std::shared_ptr<Idle> idle_ = std::make_shared<Idle>();
};

// Asks the operating system to back memory that is about to be written whole with large pages.
void expect_to_fill(std::span<std::byte> memory);

}  // namespace drypod::memory
