#pragma once

#include <memory>
#include <string>

#include "drypod/core/pod/pod.h"
#include "drypod/launcher/job/hosts.h"
#include "drypod/launcher/job/options.h"
#include "drypod/scheduler/call.h"
#include "drypod/scheduler/profile/profiler.h"

namespace drypod::launcher {

// The part of a job in a process that runs a JAX script. With --multi-controller every host has
// one. XLA's threads use `calls` and `Hosts::chip_of`; the rest is for the script's thread.
class Controller {
 public:
  virtual ~Controller() = default;

  virtual scheduler::CallSink& calls() = 0;
  virtual Hosts& hosts() = 0;
  // Null except on the first host, which profiles the whole job.
  virtual scheduler::Profiler* profiler() = 0;
  // Returns the findings so far as a JSON report, and clears them.
  virtual std::string take_findings() = 0;
  // As `record_verdict` in verdicts.h. Any thread may call it.
  virtual std::string admit(const std::string& report) = 0;
  // Several jobs can share one report and baseline. All but one hand over their findings, as JSON,
  // and then write neither. That one takes them over before it closes. Only the first host has any.
  virtual std::string hand_over() { return "{}"; }
  virtual void take_over(const std::string& /*handover*/) {}

  // As `Cluster::interrupt`, on the first host. Any thread may call it.
  virtual void interrupt() {}

  // Ends this process's part in the job, and blocks until that is done. Returns the exit status for
  // the process, given the script's.
  virtual int close(int script_status) = 0;
};

// Starts this process's part in a job. On an MPI rank that runs no script, it hosts chips until the
// job ends, and then returns null. Throws InputError or ClusterError.
std::shared_ptr<Controller> open_controller(Options options);

// What Python needs to make JAX's devices pose as the pod's, as JSON. `hosts` is null for a pod
// that is not started.
std::string describe_devices(const Pod& pod, const Hosts* hosts);

}  // namespace drypod::launcher
