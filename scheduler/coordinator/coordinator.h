#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "drypod/scheduler/coordinator/dispatch_checker.h"
#include "drypod/scheduler/coordinator/inline_feeder.h"
#include "drypod/scheduler/coordinator/loader.h"
#include "drypod/scheduler/coordinator/submission.h"
#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/statistics.h"

namespace drypod::scheduler {

// Gives work its place in the one order that every device follows, sends it ahead to the workers,
// and finds when it is over. Lives on the control loop.
class Coordinator {
 public:
  struct Hooks {
    std::function<void(const std::string& line)> print;
    // If set, it sees each one-dispatch program before that runs, and what it returns sees the end.
    std::function<Completion(const Dispatch&)> on_dispatch;
  };

  // The references outlive it.
  Coordinator(const Hosting& hosting, Outbox& outbox, Journal& journal, Hooks hooks);

  // The work must be well formed.
  void submit(Work work, Completion completion);
  void submit(Dispatch dispatch, Completion completion);
  // Has the workers keep a command buffer, if they do not yet.
  void preload(const std::shared_ptr<const Recording>& recording);
  // Throws ClusterError at a message that breaks the protocol.
  void handle(HostId from, Message message);
  // Fails what is in flight, and all that comes later. The local worker must have stopped.
  void fail(const Failure& failure);

  void observe(Observer observer);
  bool is_busy() const { return !flights_.empty(); }
  // Reports what waited for the end of an execution. Does nothing while busy.
  void end_executions();
  Statistics statistics() const;
  // From any thread.
  Progress progress() const;

 private:
  void send(Flight& flight, const Loader::Shares& shares);
  Flight& flight_of(uint64_t sequence);
  void on_download(const Download& download);
  void on_finished(HostId from, Finished finished);
  void on_completed(const Completed& completed);

  Outbox& outbox_;
  Journal& journal_;
  Hooks hooks_;
  Loader loader_;
  InlineFeeder feeder_;
  Judge judge_;

  std::shared_ptr<const Observer> observer_;
  uint64_t next_sequence_ = 0;
  int64_t own_executions_ = 0;
  std::map<uint64_t, Flight> flights_;  // by sequence
  std::optional<Failure> failure_;
  Statistics statistics_;
  std::atomic<uint64_t> submitted_ = 0;
  std::atomic<uint64_t> completed_ = 0;
  std::atomic<uint64_t> tallied_ = 0;
  std::map<HostId, uint64_t> tallies_;
};

}  // namespace drypod::scheduler
