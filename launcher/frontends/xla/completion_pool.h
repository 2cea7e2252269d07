#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace drypod::launcher {

// Runs each task at once, on a thread that no other task holds. XLA carries on with a device's
// program on the thread that completes its call, and may block there until another device has
// caught up. Threads are kept for reuse. Thread-safe.
class CompletionPool {
 public:
  // Waits for the tasks.
  ~CompletionPool();

  void run(std::function<void()> task);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool is_stopping_ = false;
};

}  // namespace drypod::launcher
