#include "drypod/launcher/job/watchdog.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

namespace drypod::launcher {

void Watchdog::arm() {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

void Watchdog::expect_exit(int status, std::string message, std::chrono::milliseconds grace) {
  const std::scoped_lock lock(mutex_);
  if (status_ != 0) return;
  status_ = status;
  message_ = std::move(message);
  deadline_ = std::chrono::steady_clock::now() + grace;
  changed_.notify_all();
}

void Watchdog::disarm() { thread_.request_stop(); }

void Watchdog::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return status_ != 0; });
  changed_.wait_until(lock, stop, deadline_, [] { return false; });
  if (stop.stop_requested()) return;
  std::fprintf(stderr, "drypod: %s\n", message_.c_str());
  _exit(status_);
}

}  // namespace drypod::launcher
