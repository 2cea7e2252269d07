#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "launcher/options.h"
#include "launcher/process.h"
#include "scheduler/cluster.h"
#include "scheduler/journal.h"

namespace drypod::launcher {

// A job from start to end, on the coordinator's host. Its hosts are the ranks of `mpirun` or
// `srun`, or else this process and the workers that it starts.
class Session {
 public:
  // Throws InputError or ClusterError.
  explicit Session(Options options);

  scheduler::Cluster& cluster() { return *cluster_; }
  // The pod's devices, as JSON.
  std::string describe_pod() const;
  // As JSON, in the report's form. Forgets them.
  std::string take_findings();

  // Ends the job, prints the errors that were not taken, and writes the report. Returns the exit
  // status of a script that ended with `script_status`.
  int close(int script_status);

 private:
  std::unique_ptr<transport::Transport> connect(const Pod& pod);
  bool write_report(const scheduler::Cluster::Summary& ending) const;

  Options options_;
  scheduler::Journal journal_;
  std::list<Process> workers_;
  std::optional<scheduler::Cluster> cluster_;
};

// Whether `mpirun` or `srun` started this process as a host other than the coordinator's.
bool is_worker_rank();

// These host chips until the job ends. They throw InputError or ClusterError.
void serve_as_rank();
void serve_over_tcp(const WorkerCommand& command);

}  // namespace drypod::launcher
