#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "drypod/scheduler/call.h"
#include "drypod/transport/transport.h"

namespace drypod::scheduler {

// A worker that also has a front end of its own, which calls this host's chips. Their arrays never
// leave the process, and the findings go to the coordinator's journal. Any thread may call it, but
// `serve` and `leave` block, and so are not for a completion.
class Client final : public CallSink {
 public:
  // Blocks until the coordinator has said what the pod is. Throws ClusterError. `on_failure` is
  // called on the control loop, once, if the job fails.
  Client(std::unique_ptr<transport::Transport> transport, int default_threads,
         std::function<void(const std::string& reason)> on_failure = nullptr);
  // Looks like a crash to the other hosts, unless `leave` or `serve` came first.
  ~Client() override;

  const Pod& pod() const override;
  const transport::Transport& transport() const;
  std::shared_ptr<const Kernel> compile(KernelSpec spec) const override;
  // Every host must give the calls of one dispatch the same execution and key.
  void call(Call call) override;

  // Works for the coordinator until the job ends. Returns the reason, if it failed.
  std::optional<std::string> serve();
  // The same, after telling the coordinator that no call will follow.
  std::optional<std::string> leave(int status);

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

// Works for the coordinator of `transport`'s job until that shuts down. Throws ClusterError if the
// job fails.
void serve(std::unique_ptr<transport::Transport> transport, int default_threads);

}  // namespace drypod::scheduler
