#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "drypod/transport/transport.h"

namespace drypod::transport {

inline size_t size_of(const Message& message) {
  return message.header.size() + message.payload.size();
}

// Thread-safe. A message counts as sent once `send` has it, even if it is dropped later.
class TrafficCounter {
 public:
  void count_sent(const Message& message) { sent_.add(message); }
  void count_received(const Message& message) { received_.add(message); }

  Traffic read() const {
    return {.messages_sent = sent_.messages,
            .bytes_sent = sent_.bytes,
            .messages_received = received_.messages,
            .bytes_received = received_.bytes};
  }

 private:
  struct Tally {
    void add(const Message& message) {
      messages.fetch_add(1, std::memory_order_relaxed);
      bytes.fetch_add(size_of(message), std::memory_order_relaxed);
    }

    std::atomic<uint64_t> messages = 0;
    std::atomic<uint64_t> bytes = 0;
  };

  Tally sent_;
  Tally received_;
};

}  // namespace drypod::transport
