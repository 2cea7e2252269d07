#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "drypod/scheduler/coordinator/debug_relay.h"
#include "drypod/scheduler/coordinator/dispatch_checker.h"
#include "drypod/scheduler/coordinator/inline_feeder.h"
#include "drypod/scheduler/coordinator/loader.h"
#include "drypod/scheduler/coordinator/quiescence_detector.h"
#include "drypod/scheduler/coordinator/submission.h"
#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/runtime/strand.h"
#include "drypod/scheduler/statistics.h"

namespace drypod::scheduler {

// Gives work its place in the one order that every device follows, sends it ahead to the workers,
// and finds when it is over. Only the control loop may call it, except where a method says so.
//
// Logs are replayed on a strand, so that devices go on meanwhile. Completions wait their turn on
// that strand too. So a caller is released after its findings are published, and never ahead of
// work that ended earlier, whose failure a later signal on the same timeline would hide.
class Coordinator {
 public:
  struct Hooks {
    std::function<void(const std::string& line)> print;
    // As `Cluster::Options::on_dispatch`. May be null.
    std::function<Completion(const Dispatch&)> on_dispatch;
    DebugRelay::Show on_debug;  // null unless the hosts are debugged
  };

  // The references outlive it.
  Coordinator(const Hosting& hosting, Executor& executor, Outbox& outbox, Journal& journal,
              Hooks hooks);

  // The work must have been validated.
  void submit(Work work, Completion completion);
  void submit(Dispatch dispatch, Completion completion);
  // Has the workers keep a command buffer, if they do not yet.
  void preload(const std::shared_ptr<const Recording>& recording);
  // Throws ClusterError at a message that breaks the protocol.
  void handle(HostId from, Message message);
  // Fails what is in flight, and all that comes later. The local worker must have stopped.
  void fail(const Failure& failure);
  // Stops the kernels of all that has been submitted, which then fails.
  void interrupt();
  // Fails `completion` with a deadlock if waits of the execution borrowed what no kernel went on to
  // send; but not if it `has_failed`, which may have kept that kernel from running.
  void settle_loans(int64_t execution, bool has_failed, const Completion& completion);

  // Passes a request of the debugger to every host, if they are debugged.
  void ask_debugger(const debug::Request& request);

  void observe(Observer observer);
  // Tells the observer of a failure that may have kept the execution's dispatches from starting.
  void show_failure(int64_t execution);

  bool is_busy() const { return !submissions_.empty() || !settling_.empty(); }
  // Records the findings that only the end of an execution decides. Does nothing while busy.
  void end_executions();

  // Any thread may call these.
  Statistics statistics() const;
  Progress progress() const;

 private:
  // A dispatch that some of its hosts have reported on.
  struct OpenDispatch {
    const Command* command = nullptr;
    std::set<HostId> hosts;
    std::map<HostId, Finished> endings;
  };

  void send(Submission& submission, const Loader::Shares& shares);
  Submission& submission_of(uint64_t sequence);
  OpenDispatch& open_dispatch(DispatchId id, HostId from);
  void on_download(const Download& download);
  void on_idle(HostId from, wire::Idle idle);
  void on_finished(HostId from, Finished finished);
  void check(Submission& submission, OpenDispatch dispatch);
  void on_completed(const wire::Completed& completed);
  void complete(uint64_t sequence);

  const Hosting& hosting_;
  Outbox& outbox_;
  Journal& journal_;
  Hooks hooks_;
  Loader loader_;
  InlineFeeder feeder_;
  QuiescenceDetector quiescence_;
  DispatchChecker checker_;
  Strand checking_;
  std::optional<DebugRelay> debugger_;

  std::shared_ptr<const Observer> observer_;
  uint64_t next_sequence_ = 0;
  uint64_t interrupted_below_ = 0;
  int64_t own_executions_ = 0;
  std::set<int64_t> borrowing_;  // executions
  std::deque<Completion> settling_;
  std::map<uint64_t, Submission> submissions_;  // by sequence
  std::unordered_map<DispatchId, OpenDispatch> open_dispatches_;
  std::optional<Failure> failure_;

  std::atomic<uint64_t> packets_ = 0;
  std::atomic<uint64_t> dma_bytes_ = 0;
  // These count dispatches. A long submission shows progress only in the workers' counts.
  std::atomic<uint64_t> submitted_ = 0;
  std::atomic<uint64_t> completed_ = 0;
  std::atomic<uint64_t> ended_ = 0;
  std::map<HostId, uint64_t> ended_by_host_;
};

}  // namespace drypod::scheduler
