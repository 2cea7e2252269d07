#include "drypod/scheduler/runtime/executor.h"

#include <utility>

namespace drypod::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr auto kSpinTime = 200us;
constexpr auto kHandoverTime = 4us;
// Most tasks of the control loop take less time than a poll.
constexpr int kTasksPerPoll = 8;
constexpr auto kLongestSleep = 1h;

thread_local const Executor* owner_of_this_thread = nullptr;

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

int Executor::threads() {
  const Lock lock(mutex_);
  return static_cast<int>(threads_.size());
}

int Executor::free_threads() {
  const Lock lock(mutex_);
  size_t cores = running_cores_;
  for (const CoreGroup* const group : groups_) {
    cores += group->queue.ready();
    if (cores >= threads_.size()) return 0;
  }
  return static_cast<int>(threads_.size() - cores);
}

void Executor::stop() {
  Lock lock(mutex_);
  if (std::exchange(is_stopping_, true)) return;
  work_available_.notify_all();
  if (has_peers_) transport_.interrupt();
  lock.unlock();
  for (std::thread& thread : threads_) thread.join();
}

bool Executor::owns_this_thread() const { return owner_of_this_thread == this; }

void Executor::adopt_this_thread() const { owner_of_this_thread = this; }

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

void Executor::post_to_pool(Task task) {
  const Lock lock(mutex_);
  pool_tasks_.push_back(std::move(task));
  announce_work();
}

void Executor::add(CoreGroup& group) {
  const Lock lock(mutex_);
  if (group.queue.is_idle()) tasks_.push_back(group.on_idle);
  list(group);
  announce_work();
}

void Executor::wake(CoreGroup& group, int core) {
  const Lock lock(mutex_);
  if (!group.queue.wake(core)) return;
  list(group);
  note_turns(0);
  if (spinning_ == 0 || groups_.size() > 1 || group.queue.ready() > 1) announce_work();
}

Executor::Progress Executor::progress(const CoreGroup& group) {
  const Lock lock(mutex_);
  return {group.queue.is_idle(), group.queue.is_finished()};
}

void Executor::cancel(CoreGroup& group) {
  Lock lock(mutex_);
  group.queue.cancel();
  std::erase(groups_, &group);
  core_returned_.wait(lock, [&] { return !group.queue.has_running(); });
}

void Executor::work() {
  adopt_this_thread();
  Lock lock(mutex_);
  for (int unpolled_tasks = 0; !is_stopping_;) {
    const bool has_controlled = run_control_task(lock);
    if (has_controlled || run_pool_task(lock) || run_core(lock)) {
      has_worked_ = true;
      if (!has_peers_ || (has_controlled && ++unpolled_tasks < kTasksPerPoll)) continue;
      unpolled_tasks = 0;
      lock.unlock();
      transport_.poll(receiver_);
      lock.lock();
    } else if (!spin(lock)) {
      sleep(lock);
    }
  }
}

bool Executor::run_control_task(Lock& lock) {
  while (!timers_.empty() && timers_.begin()->first <= Clock::now()) {
    tasks_.push_back(std::move(timers_.extract(timers_.begin()).mapped()));
  }
  if (tasks_.empty() || is_controlling_) return false;
  is_controlling_ = true;
  try {
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    if (has_pool_work()) announce_work();
    lock.unlock();
    task();
  } catch (const std::exception& error) {
    hooks_.on_error(error);
  }
  lock.lock();
  is_controlling_ = false;
  return true;
}

bool Executor::run_pool_task(Lock& lock) {
  if (pool_tasks_.empty()) return false;
  try {
    const Task task = std::move(pool_tasks_.front());
    pool_tasks_.pop_front();
    if (has_pool_work()) announce_work();
    lock.unlock();
    task();
  } catch (const std::exception&) {
    post_current_exception();
  }
  lock.lock();
  return true;
}

bool Executor::run_core(Lock& lock) {
  if (groups_.empty()) return false;
  CoreGroup& group = *groups_.front();
  groups_.pop_front();
  group.is_listed = false;
  const int core = group.queue.take();
  list(group);
  note_turns(1);
  ++running_cores_;
  if (has_pool_work()) announce_work();

  lock.unlock();
  auto status = devices::Run::Status::kFinished;
  try {
    status = group.run.resume(core);
  } catch (const std::exception&) {
    post_current_exception();
  }
  lock.lock();

  --running_cores_;
  group.queue.give_back(core, status);
  list(group);
  if (group.queue.is_idle()) {
    tasks_.push_back(group.on_idle);
    core_returned_.notify_all();
  }
  return true;
}

// Returns whether there may be work.
bool Executor::spin(Lock& lock) {
  const uint64_t seen = announcements_;
  ++spinning_;
  lock.unlock();
  const Clock::time_point start = Clock::now();
  Clock::time_point looked = start;
  uint64_t turns = 0;
  bool has_work = false;
  for (Clock::time_point now = start; !has_work && now < start + kSpinTime; now = Clock::now()) {
    has_work = announcements_ != seen || (has_peers_ && transport_.poll(receiver_));
    if (has_work || now < looked + kHandoverTime) continue;
    const uint64_t before = std::exchange(turns, turns_.load(std::memory_order_relaxed));
    has_work = turns == before && turns % 2 == 1;
    if (!has_work) std::this_thread::yield();
    looked = now;
  }
  lock.lock();
  --spinning_;
  note_turns(0);
  return has_work || announcements_ != seen;
}

void Executor::sleep(Lock& lock) {
  if (has_peers_ && !has_work() && std::exchange(has_worked_, false)) {
    tasks_.push_back(hooks_.before_sleep);
    run_control_task(lock);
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
    work_available_.wait_until(lock, end);
    --sleeping_;
  }
}

void Executor::list(CoreGroup& group) {
  if (group.queue.has_ready() && !std::exchange(group.is_listed, true)) groups_.push_back(&group);
}

void Executor::note_turns(uint64_t slices_begun) {
  const uint64_t slices = turns_.load(std::memory_order_relaxed) / 2 + slices_begun;
  turns_.store(2 * slices + (groups_.empty() ? 0 : 1), std::memory_order_relaxed);
}

// Wakes one thread, which wakes another if it leaves work behind.
void Executor::announce_work() {
  ++announcements_;
  if (spinning_ > 0) return;
  if (sleeping_ > 0) {
    work_available_.notify_one();
  } else if (is_in_transport_) {
    transport_.interrupt();
  }
}

void Executor::post_current_exception() {
  post([error = std::current_exception()] { std::rethrow_exception(error); });
}

}  // namespace drypod::scheduler
