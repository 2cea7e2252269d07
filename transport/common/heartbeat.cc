#include "drypod/transport/common/heartbeat.h"

#include <fmt/core.h>

#include <utility>

namespace drypod::transport {

Heartbeat::Heartbeat(std::chrono::milliseconds silence_limit, std::function<void()> beat)
    : silence_limit_(silence_limit), thread_([this, beat = std::move(beat)] {
        const auto interval = std::chrono::microseconds(silence_limit_) / int64_t{kBeatsPerLimit};
        while (!stop_.take_before(deadline_after(interval))) {
          ++beats_;
          beat();
        }
      }) {}

void Heartbeat::stop() {
  stop_.raise();
  if (thread_.joinable()) thread_.join();
}

std::string Heartbeat::timeout_reason() const {
  return fmt::format("it was silent for {:g} s",
                     std::chrono::duration<double>(silence_limit_).count());
}

bool SilenceTimer::review(uint64_t beat) {
  if (std::exchange(is_heard_, false)) {
    heard_at_ = beat;
    overdue_at_ = 0;
  }
  if (beat - heard_at_ < Heartbeat::kBeatsPerLimit) return false;
  if (overdue_at_ == 0) overdue_at_ = beat;
  return beat > overdue_at_;
}

}  // namespace drypod::transport
