#include "drypod/scheduler/runtime/executor.h"

#include <algorithm>
#include <utility>

namespace drypod::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr auto kSpinTime = 200us;
constexpr auto kLongestSleep = 1h;

}  // namespace

Executor::Executor(transport::Transport& transport, transport::Receiver& receiver, Hooks hooks)
    : transport_(transport),
      receiver_(receiver),
      has_peers_(transport.hosts() > 1),
      hooks_(std::move(hooks)) {}

void Executor::grow_to(int threads) {
  const Lock lock(mutex_);
  while (!is_stopping_ && std::ssize(threads_) < threads) threads_.emplace_back([this] { work(); });
}

void Executor::stop() {
  Lock lock(mutex_);
  if (std::exchange(is_stopping_, true)) return;
  alarm_.notify_all();
  if (has_peers_) transport_.interrupt();
  lock.unlock();
  for (std::thread& thread : threads_) thread.join();
}

void Executor::post(Task task) {
  const Lock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (!is_controlling_) announce_work();
}

void Executor::post_at(Clock::time_point time, Task task) {
  const Lock lock(mutex_);
  timers_.emplace(time, std::move(task));
  if (!is_controlling_) announce_work();
}

void Executor::add(Crew& crew) {
  const Lock lock(mutex_);
  if (crew.queue.is_idle()) tasks_.push_back(crew.on_idle);
  list(crew);
  announce_work();
}

void Executor::wake(Crew& crew, int core) {
  const Lock lock(mutex_);
  if (!crew.queue.wake(core)) return;
  list(crew);
  announce_work();
}

Executor::Progress Executor::progress(const Crew& crew) {
  const Lock lock(mutex_);
  return {crew.queue.is_idle(), crew.queue.is_finished()};
}

void Executor::cancel(Crew& crew) {
  Lock lock(mutex_);
  crew.queue.cancel();
  std::erase(crews_, &crew);
  core_returned_.wait(lock, [&] { return !crew.queue.has_running(); });
}

void Executor::work() {
  Lock lock(mutex_);
  while (!is_stopping_) {
    if (run_task(lock) || run_core(lock)) {
      owes_lull_ = true;
      if (!has_peers_) continue;
      lock.unlock();
      transport_.poll(receiver_);
      lock.lock();
    } else if (!spin(lock)) {
      sleep(lock);
    }
  }
}

bool Executor::run_task(Lock& lock) {
  while (!timers_.empty() && timers_.begin()->first <= Clock::now()) {
    tasks_.push_back(std::move(timers_.extract(timers_.begin()).mapped()));
  }
  if (tasks_.empty() || is_controlling_) return false;
  is_controlling_ = true;
  try {
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    if (!crews_.empty()) announce_work();
    lock.unlock();
    task();
  } catch (const std::exception& error) {
    hooks_.on_error(error);
  }
  lock.lock();
  is_controlling_ = false;
  return true;
}

bool Executor::run_core(Lock& lock) {
  if (crews_.empty()) return false;
  Crew& crew = *crews_.front();
  crews_.pop_front();
  crew.is_listed = false;
  const int core = crew.queue.take();
  list(crew);
  if (!crews_.empty()) announce_work();

  lock.unlock();
  auto status = devices::Run::Status::kFinished;
  try {
    status = crew.run.resume(core);
  } catch (const std::exception&) {
    post([error = std::current_exception()] { std::rethrow_exception(error); });
  }
  lock.lock();

  crew.queue.give_back(core, status);
  list(crew);
  if (crew.queue.is_idle()) {
    tasks_.push_back(crew.on_idle);
    core_returned_.notify_all();
  }
  return true;
}

// Returns whether there may be work.
bool Executor::spin(Lock& lock) {
  const uint64_t seen = announcements_;
  const Clock::time_point end = Clock::now() + kSpinTime;
  ++spinning_;
  lock.unlock();
  bool moved = false;
  while (!moved && announcements_ == seen && Clock::now() < end) {
    moved = has_peers_ && transport_.poll(receiver_);
    if (!moved) std::this_thread::yield();
  }
  lock.lock();
  --spinning_;
  return moved || announcements_ != seen;
}

void Executor::sleep(Lock& lock) {
  if (has_peers_ && !has_work() && std::exchange(owes_lull_, false)) {
    tasks_.push_back(hooks_.on_lull);
    run_task(lock);
  }
  if (has_work() || is_stopping_) return;
  const Clock::time_point end =
      timers_.empty() ? Clock::now() + kLongestSleep : timers_.begin()->first;
  if (has_peers_ && !is_in_transport_) {
    is_in_transport_ = true;
    const uint64_t seen = announcements_;
    bool moved = false;
    // The transport may return early, which must not start another spin.
    while (!moved && !is_stopping_ && announcements_ == seen && Clock::now() < end) {
      lock.unlock();
      moved = transport_.wait(receiver_,
                              std::chrono::ceil<std::chrono::microseconds>(end - Clock::now()));
      lock.lock();
    }
    is_in_transport_ = false;
  } else {
    ++sleeping_;
    alarm_.wait_until(lock, end);
    --sleeping_;
  }
}

void Executor::list(Crew& crew) {
  if (crew.queue.has_ready() && !std::exchange(crew.is_listed, true)) crews_.push_back(&crew);
}

// Rouses one thread, which rouses another if it leaves work behind.
void Executor::announce_work() {
  ++announcements_;
  if (spinning_ > 0) return;
  if (sleeping_ > 0) {
    alarm_.notify_one();
  } else if (is_in_transport_) {
    transport_.interrupt();
  }
}

}  // namespace drypod::scheduler
