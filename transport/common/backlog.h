#pragma once

#include <atomic>
#include <cstddef>

#include "drypod/transport/transport.h"

namespace drypod::transport {

// Counts the bytes that wait to leave on one link. Thread-safe.
class Backlog {
 public:
  size_t bytes() const { return bytes_; }
  bool congested() const { return bytes_ > kCongestionBytes; }

  void add(size_t bytes) { bytes_ += bytes; }

  // Returns whether this ended a congestion. If so, the caller must have `on_drained` called.
  [[nodiscard]] bool remove(size_t bytes) {
    const size_t before = bytes_.fetch_sub(bytes);
    return before > kCongestionBytes && before - bytes <= kCongestionBytes;
  }

 private:
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace drypod::transport
