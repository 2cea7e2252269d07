#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace drypod::launcher {

// Ends this process when its job is over and it does not end by itself: a script may sleep, catch
// the error, or wait inside XLA for a host that has gone. Thread-safe.
class Watchdog {
 public:
  // Until this, it does nothing, since a library does not end its user's process.
  void arm();

  // Unless destroyed within `grace`, it prints the message and exits. Only the first call counts.
  void expect_exit(int status, std::string message, std::chrono::milliseconds grace);
  // The process is on its way out by itself.
  void stand_down();

 private:
  void watch(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  int status_ = 0;  // Zero until an exit is expected.
  std::string message_;
  std::chrono::steady_clock::time_point deadline_;
  std::jthread thread_;
};

}  // namespace drypod::launcher
