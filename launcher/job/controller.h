#pragma once

#include <string>

#include "drypod/core/pod/pod.h"
#include "drypod/launcher/job/hosts.h"
#include "drypod/scheduler/call.h"
#include "drypod/scheduler/profile/profiler.h"

namespace drypod::launcher {

// A process that runs a JAX script for a job. With --multi-controller every host is one.
class Controller {
 public:
  virtual ~Controller() = default;

  // Thread-safe.
  virtual scheduler::CallSink& calls() = 0;
  virtual Hosts& hosts() = 0;
  // Null but on the first host, which profiles the whole job.
  virtual scheduler::Profiler* profiler() = 0;
  // As JSON, in the report's form. Forgets them.
  virtual std::string take_findings() = 0;
  // Ends this process's part in the job. Returns the exit status of a script that ended with
  // `script_status`.
  virtual int close(int script_status) = 0;
};

// What Python needs to make JAX's devices pose as the pod's, as JSON.
std::string describe_devices(const Pod& pod, const Hosts& hosts);

}  // namespace drypod::launcher
