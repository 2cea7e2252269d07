#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/runtime/run_queue.h"
#include "drypod/transport/transport.h"

namespace drypod::scheduler {

inline constexpr int kMostThreads = 1024;

// A host's threads. They run emulated cores, drive the transport, and take turns at being the
// control loop, which owns all the state of the worker and the coordinator. A thread polls for 200
// microseconds after its last work, and then sleeps. Thread-safe.
class Executor {
 public:
  using Clock = std::chrono::steady_clock;
  using Task = std::function<void()>;

  // Both hooks are called on the control loop.
  struct Hooks {
    Task on_lull;  // before a thread sleeps, if anything has happened since the last call
    std::function<void(const std::exception&)> on_error;  // thrown by a task or a core
  };

  // The cores of one run. Only the executor touches `queue`.
  struct Crew {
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
  // Joins the threads, and drops the work that is left. Not from one of them.
  void stop();

  // Tasks run on the control loop, one at a time and in order.
  void post(Task task);
  void post_at(Clock::time_point time, Task task);

  // The crew must live until it is idle with nothing to wake it, or is cancelled.
  void add(Crew& crew);
  void wake(Crew& crew, int core);
  Progress progress(const Crew& crew);
  // Returns once none of its cores is running.
  void cancel(Crew& crew);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void work();
  bool run_task(Lock& lock);
  bool run_core(Lock& lock);
  bool spin(Lock& lock);
  void sleep(Lock& lock);
  void list(Crew& crew);
  void announce_work();
  bool has_work() const { return (!tasks_.empty() && !is_controlling_) || !crews_.empty(); }

  transport::Transport& transport_;
  transport::Receiver& receiver_;
  const bool has_peers_;
  Hooks hooks_;

  std::mutex mutex_;
  std::condition_variable alarm_;
  std::condition_variable core_returned_;
  std::vector<std::thread> threads_;
  std::deque<Task> tasks_;
  std::multimap<Clock::time_point, Task> timers_;
  std::deque<Crew*> crews_;  // those with a core that is ready
  std::atomic<uint64_t> announcements_ = 0;
  int spinning_ = 0;
  int sleeping_ = 0;
  bool is_controlling_ = false;
  bool is_in_transport_ = false;  // a thread sleeps there
  bool owes_lull_ = false;
  bool is_stopping_ = false;
};

}  // namespace drypod::scheduler
