#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

#include "drypod/transport/common/auto_reset_event.h"

namespace drypod::transport {

// Calls `beat` on a thread of its own, so that a host is heard however busy its other threads are.
// SilenceTimer is counted in beats, not on the clock, so a host that was itself suspended does not
// time its peers out. `stop` is for the owner's thread; the rest is thread-safe.
class Heartbeat {
 public:
  static constexpr uint64_t kBeatsPerLimit = 32;

  Heartbeat(std::chrono::milliseconds silence_limit, std::function<void()> beat);
  ~Heartbeat() { stop(); }

  // `beat` is not running once this returns. May be repeated.
  void stop();

  uint64_t beats() const { return beats_; }
  // The reason to report for a peer that timed out.
  std::string timeout_reason() const;

 private:
  std::chrono::milliseconds silence_limit_;
  std::atomic<uint64_t> beats_ = 0;
  AutoResetEvent stop_;
  std::thread thread_;
};

// Counts the beats since one peer was last heard. Only the thread that reads from the peer uses it.
class SilenceTimer {
 public:
  void reset() { is_heard_ = true; }

  // Returns whether the peer has timed out. It must be overdue at two different beats: at the
  // first, its data may simply be unread because nobody polled.
  bool review(uint64_t beat);

 private:
  bool is_heard_ = true;
  uint64_t heard_at_ = 0;
  uint64_t overdue_at_ = 0;  // Zero if it is not overdue.
};

}  // namespace drypod::transport
