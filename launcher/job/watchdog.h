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
  // Without this call it never ends the process, as befits a library.
  void arm();

  // Unless disarmed or destroyed within `grace`, prints the message and exits. Only the first call
  // counts.
  void expect_exit(int status, std::string message, std::chrono::milliseconds grace);
  // Cancels the exit, for good.
  void disarm();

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
