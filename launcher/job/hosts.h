#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/launcher/job/cluster_options.h"
#include "drypod/launcher/job/process.h"
#include "drypod/launcher/job/watchdog.h"
#include "drypod/transport/tcp/factory.h"
#include "drypod/transport/transport.h"

namespace drypod::launcher {

// The processes of a multi-controller job.
struct Controllers {
  HostId self = 0;
  int count = 1;
  std::vector<ChipId> chips;  // of this process, in the order of its devices
  std::string address;        // at which the first is to serve `jax.distributed`
};

// The hosts of a job, as one that runs a script or a program sees them: the ranks of `mpirun` or
// `srun`, or else this process and the workers that it starts or waits for.
class Hosts {
 public:
  explicit Hosts(ClusterOptions options) : options_(std::move(options)) {}

  // Prints which host has which chips, if there are several. Throws InputError or ClusterError.
  std::unique_ptr<transport::Transport> connect(const Pod& pod);
  // This process's share of its machine, once connected.
  int default_threads() const { return default_threads_; }
  // Once connected, if other hosts run the script too.
  const std::optional<Controllers>& controllers() const { return controllers_; }
  // The chip that a CPU device of this process poses as, given XLA's id for it.
  ChipId chip_of(int device) const;

  Watchdog& watchdog() { return watchdog_; }
  // From any thread. Workers that it started are killed, since a frozen one would not end.
  void on_failure(const std::string& reason);
  // The other controllers may be waiting for a script that has failed, and would wait for ever.
  void on_script_end(int status);
  // After the transport has closed. Workers that it started and that do not end are killed.
  void release();

 private:
  std::unique_ptr<transport::Transport> form(const Pod& pod, int hosts);
  std::unique_ptr<transport::Transport> start_workers();
  std::unique_ptr<transport::Transport> await_workers();
  std::unique_ptr<transport::Transport> join_controllers(const Pod& pod);
  transport::TcpOptions tcp_options(std::string token) const;

  ClusterOptions options_;
  int default_threads_ = 1;
  std::optional<transport::TcpListener> listener_;
  std::mutex workers_mutex_;  // once connected
  std::list<Process> workers_;
  std::optional<Controllers> controllers_;
  Watchdog watchdog_;
};

// Whether `mpirun` or `srun` started this process as a host other than the coordinator's.
bool is_worker_rank();

// These host chips until the job ends. They throw InputError or ClusterError.
void serve_as_rank();
void serve_over_tcp(const WorkerOptions& options);

}  // namespace drypod::launcher
