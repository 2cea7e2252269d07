#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/runtime/run_queue.h"
#include "drypod/transport/transport.h"

namespace drypod::scheduler {

inline constexpr int kMostThreads = 1024;

// A host's thread pool. Any thread may call it.
//
// No thread has a fixed role. In each round, a thread runs the first of these that there is: a task
// of the control loop, a pool task, or a slice of an emulated core. Then it polls the transport.
// The control loop is a queue whose tasks run one at a time, so the state of the worker and the
// coordinator needs no lock. With nothing to do, a thread spins for 200 microseconds, because
// waking it would cost more than most messages take. Then one thread sleeps in the transport, and
// the others on a condition variable.
//
// A core that wakes another usually blocks at once, and its own thread is the best one to go on
// with the other. So a spinning thread leaves a single ready core alone for a few microseconds.
class Executor {
 public:
  using Clock = std::chrono::steady_clock;
  using Task = std::function<void()>;

  // Both hooks are called on the control loop.
  struct Hooks {
    Task before_sleep;  // only if there are other hosts, and work was done since the last call
    std::function<void(const std::exception&)> on_error;  // thrown by a task or a core
  };

  // The cores of one run. Only the executor touches `queue` and `is_listed`.
  struct CoreGroup {
    devices::Run& run;
    RunQueue queue;
    Task on_idle;  // posted whenever none of them can run
    bool is_listed = false;
  };

  struct Progress {
    bool is_idle;
    bool is_finished;
  };

  // Has no threads yet. The references outlive it.
  Executor(transport::Transport& transport, transport::Receiver& receiver, Hooks hooks);
  ~Executor() { stop(); }

  void grow_to(int threads);
  int threads();
  // How many threads have no core to run.
  int free_threads();
  // Joins the threads, and drops the work that is left. Not from one of them.
  void stop();

  // Whether the caller is one of the pool's threads or an adopted one. The control loop may be
  // waiting for such a thread, so it must not wait for the control loop.
  bool owns_this_thread() const;
  void adopt_this_thread() const;

  // These tasks run on the control loop, one at a time and in order.
  void post(Task task);
  void post_at(Clock::time_point time, Task task);
  // This one runs beside the control loop and other pool tasks. Strand orders and cancels them.
  void post_to_pool(Task task);

  // The group must live until it is idle with nothing to wake it, or is cancelled.
  void add(CoreGroup& group);
  void wake(CoreGroup& group, int core);
  Progress progress(const CoreGroup& group);
  // Blocks until none of its cores is running. None runs again.
  void cancel(CoreGroup& group);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void work();
  bool run_control_task(Lock& lock);
  bool run_pool_task(Lock& lock);
  bool run_core(Lock& lock);
  bool spin(Lock& lock);
  void sleep(Lock& lock);
  void list(CoreGroup& group);
  void announce_work();
  void note_turns(uint64_t slices_begun);
  void post_current_exception();
  bool has_pool_work() const { return !pool_tasks_.empty() || !groups_.empty(); }
  bool has_work() const { return (!tasks_.empty() && !is_controlling_) || has_pool_work(); }

  transport::Transport& transport_;
  transport::Receiver& receiver_;
  const bool has_peers_;
  Hooks hooks_;

  std::mutex mutex_;
  std::condition_variable work_available_;
  std::condition_variable core_returned_;
  std::vector<std::thread> threads_;
  std::deque<Task> tasks_;
  std::deque<Task> pool_tasks_;
  std::multimap<Clock::time_point, Task> timers_;
  std::deque<CoreGroup*> groups_;  // those with a core that is ready
  std::atomic<uint64_t> announcements_ = 0;
  // The number of slices that have begun, doubled, and 1 more while a core is ready.
  std::atomic<uint64_t> turns_ = 0;
  int running_cores_ = 0;
  int spinning_ = 0;
  int sleeping_ = 0;
  bool is_controlling_ = false;   // a thread is in a task of the control loop
  bool is_in_transport_ = false;  // a thread sleeps there
  bool has_worked_ = false;       // since `before_sleep`
  bool is_stopping_ = false;
};

}  // namespace drypod::scheduler
