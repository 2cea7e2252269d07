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

  // Returns whether this ended a congestion, in which case the caller owes an `on_drained`.
  [[nodiscard]] bool remove(size_t bytes) {
    const size_t before = bytes_.fetch_sub(bytes);
    return before > kCongestionBytes && before - bytes <= kCongestionBytes;
  }

 private:
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace drypod::transport
