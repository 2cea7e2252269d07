#include "drypod/launcher/frontends/xla/completion_pool.h"

#include <utility>

namespace drypod::launcher {

CompletionPool::~CompletionPool() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void CompletionPool::run(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (tasks_.size() > idle_) {
    ++idle_;
    threads_.emplace_back([this] { work(); });
    return;
  }
  lock.unlock();
  has_work_.notify_one();
}

void CompletionPool::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    --idle_;
    {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
    lock.lock();
    ++idle_;
  }
}

}  // namespace drypod::launcher
