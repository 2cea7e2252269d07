#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "drypod/core/base/process.h"
#include "drypod/core/pod/pod.h"
#include "drypod/launcher/job/cluster_options.h"
#include "drypod/launcher/job/relay.h"
#include "drypod/launcher/job/watchdog.h"
#include "drypod/transport/tcp/factory.h"
#include "drypod/transport/transport.h"

namespace drypod::launcher {

// The processes of a multi-controller job.
struct Controllers {
  HostId self = 0;
  int count = 1;
  std::vector<ChipId> chips;  // of this process, in the order of its devices
};

// Forms a job and owns its worker processes. The hosts are the ranks of `mpirun` or `srun`, or else
// this process and the workers that it starts or waits for. Once connected, any thread may call
// `on_failure` and the const methods; the rest is for one thread.
class Hosts {
 public:
  explicit Hosts(ClusterOptions options) : options_(std::move(options)) {}

  // Blocks until all hosts have joined. If there are several, prints which has which chips. Throws
  // InputError or ClusterError.
  std::unique_ptr<transport::Transport> connect(const Pod& pod);
  int count() const { return count_; }
  const std::string& transport_name() const { return transport_name_; }
  // This process's share of its machine, once connected.
  int default_threads() const { return default_threads_; }
  // Once connected, if other hosts run the script too.
  const std::optional<Controllers>& controllers() const { return controllers_; }
  // The chip that a CPU device of this process poses as, given XLA's id for it.
  ChipId chip_of(int device) const;

  Watchdog& watchdog() { return watchdog_; }
  // Of a multi-controller job.
  Relay& relay() { return relay_; }
  // Starts the watchdog's countdown, and kills our workers, since a frozen one would never exit.
  void on_failure(const std::string& reason);
  // If the script failed, starts the watchdog's countdown: the other controllers may wait for this
  // one for ever.
  void on_script_end(int status);
  // Call it after the transport has closed. Waits briefly for our workers, and then kills them.
  void release();

 private:
  std::unique_ptr<transport::Transport> form(const Pod& pod, int hosts);
  std::unique_ptr<transport::Transport> start_workers();
  std::unique_ptr<transport::Transport> await_workers();
  std::unique_ptr<transport::Transport> join_controllers(const Pod& pod);
  transport::TcpOptions tcp_options(std::string token) const;

  ClusterOptions options_;
  int count_ = 1;
  std::string transport_name_;
  int default_threads_ = 1;
  std::optional<transport::TcpListener> listener_;
  std::mutex workers_mutex_;  // once connected
  std::list<Process> workers_;
  std::optional<Controllers> controllers_;
  Relay relay_;
  Watchdog watchdog_;
};

// Whether `mpirun` or `srun` started this process as a host other than the coordinator's.
bool is_worker_rank();

// These host chips until the job ends. They throw InputError or ClusterError.
void serve_as_rank();
void serve_over_tcp(const WorkerOptions& options);

}  // namespace drypod::launcher
