#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "drypod/scheduler/runtime/executor.h"
#include "drypod/scheduler/wire/messages.h"
#include "drypod/scheduler/worker/worker.h"
#include "drypod/transport/transport.h"

namespace drypod::scheduler {

// One process of a job: its transport, its threads and its worker. It hands each message to the
// worker or to its owner. Any thread may call it, except where a method says otherwise.
class Host final : public Outbox, private transport::Receiver {
 public:
  // Called on the control loop.
  struct Hooks {
    // Takes the messages that are not for the worker. May throw ClusterError.
    std::function<void(HostId from, Message message)> on_message;
    // Called once, when the worker has stopped. No message is handled from then on.
    std::function<void(const std::string& reason)> on_failure;
    std::function<void(const Worker& worker)> on_configured;  // may be null
  };

  // `default_threads` is this process's share of its machine.
  Host(std::unique_ptr<transport::Transport> transport, int default_threads, Hooks hooks);
  // Looks like a crash to the other hosts, unless `close` came first.
  ~Host() override;

  // Nothing runs before this.
  void start() { executor_.grow_to(1); }
  // Stops the threads and leaves the job. Not from the control loop.
  void close();

  Executor& executor() { return executor_; }
  const transport::Transport& transport() const { return *transport_; }
  // These are for the control loop. There is a worker from `Configure` until it is abandoned, and
  // no message is handled after that.
  Worker* worker() { return is_abandoned_ ? nullptr : worker_.get(); }
  // Stops the worker. Afterwards no borrowed memory is touched.
  void abandon();
  // The same, and then calls `on_failure`.
  void fail(const std::string& reason);

  HostId self() const override { return transport_->self(); }
  int hosts() const override { return transport_->hosts(); }
  void send(HostId to, Message message) override;
  bool congested(HostId to) const override { return transport_->congested(to); }

 private:
  void on_message(HostId from, transport::Message message) override;
  Payload place(HostId from, std::string_view header, size_t bytes) override;
  void on_drained(HostId peer) override;
  void on_failure(HostId peer, std::string_view reason) override;
  void handle(HostId from, Message message);
  void configure(const wire::Configure& message);

  std::unique_ptr<transport::Transport> transport_;
  int default_threads_;
  Hooks hooks_;
  bool is_abandoned_ = false;
  std::vector<std::pair<HostId, Message>> early_;
  std::atomic<int> unhandled_ = 0;  // messages from other hosts
  OpenRuns open_runs_;
  Executor executor_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace drypod::scheduler
