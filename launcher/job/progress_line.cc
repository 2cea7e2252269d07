#include "drypod/launcher/job/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace drypod::launcher {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kInterval{250};
constexpr std::chrono::seconds kLongRun{2};

bool has_terminal() {
  const char* const kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

// A job in the background leaves the terminal alone.
void draw(const std::string& text) {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (foreground >= 0 && foreground != getpgrp()) return;
  // Save the cursor, go to the margin and back by the text's width, and at last restore it.
  const std::string line = fmt::format("\0337\033[999C\033[{}D{}\0338", text.size(), text);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void show(const std::stop_token& stop, const std::function<scheduler::Progress()>& read) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleep;
  Clock::time_point idle_at = Clock::now();
  uint64_t finished = 0;
  size_t width = 0;  // of what is shown
  while (!stop.stop_requested()) {
    sleep.wait_for(lock, stop, kInterval, [] { return false; });
    const scheduler::Progress now = read();
    const bool has_moved = std::exchange(finished, now.finished) != now.finished;
    const bool is_busy = has_moved || now.finished < now.submitted;
    if (!is_busy) {
      idle_at = Clock::now();
      if (width > 0) draw(std::string(std::exchange(width, 0), ' '));
    } else if (const Clock::duration busy = Clock::now() - idle_at; busy >= kLongRun) {
      const std::string text = fmt::format(" drypod: {} of {} dispatches done, {} s", now.finished,
                                           now.submitted, busy / std::chrono::seconds(1));
      width = text.size();
      draw(text);
    }
  }
  if (width > 0) draw(std::string(width, ' '));
}

}  // namespace

ProgressLine::ProgressLine(std::function<scheduler::Progress()> read) {
  if (has_terminal()) thread_ = std::jthread(show, std::move(read));
}

}  // namespace drypod::launcher
