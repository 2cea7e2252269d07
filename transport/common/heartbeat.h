#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

#include "drypod/transport/common/signal.h"

namespace drypod::transport {

// Calls `beat` on a thread of its own, so that a host is heard however busy its other threads are.
// Silence is counted in beats, not on the clock: a host that was itself frozen blames nobody.
class Heartbeat {
 public:
  static constexpr uint64_t kBeatsPerLimit = 32;

  Heartbeat(std::chrono::milliseconds silence_limit, std::function<void()> beat);
  ~Heartbeat() { stop(); }

  // `beat` is not running once this returns. May be repeated.
  void stop();

  uint64_t beats() const { return beats_; }
  // What to say of a peer that has outlasted the limit.
  std::string complaint() const;

 private:
  std::chrono::milliseconds silence_limit_;
  std::atomic<uint64_t> beats_ = 0;
  Signal stop_;
  std::thread thread_;
};

// How long one peer has not been heard. It belongs to the thread that reads from the peer.
class Silence {
 public:
  void end() { is_heard_ = true; }

  // Returns whether the peer is to be given up. That takes two reviews at different beats, since
  // the first may come after a long time in which nobody read.
  bool review(uint64_t beat);

 private:
  bool is_heard_ = true;
  uint64_t heard_at_ = 0;
  uint64_t overdue_at_ = 0;  // Zero if it is not overdue.
};

}  // namespace drypod::transport
