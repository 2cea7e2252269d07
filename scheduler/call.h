#pragma once

#include <cstdint>
#include <memory>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/dispatch.h"

namespace drypod::scheduler {

// One chip's arrival at a kernel, from a front end that drives each chip by itself, as JAX does.
//
// A call with no kernel is a checkpoint. It runs nothing, waits for its whole mesh, and fails on
// every chip if anything in the execution has failed.
struct Call {
  int64_t execution = 0;
  // Communicating calls with equal keys form one dispatch, a call of each position, in order of
  // arrival.
  int64_t key = 0;
  int position = 0;  // the chip's logical device id
  int mesh_size = 1;
  // A failure is kept for the execution's next checkpoint, and the call succeeds with undefined
  // results. Otherwise one chip could stop while the others wait for it outside any kernel.
  bool defers_failure = false;
  Part part;
  Completion completion;
  // Every chip is known to come, however late, so the gang has no time limit.
  bool is_certain = false;
};

// Takes a front end's calls, on the coordinator's host or another. Any thread may call it.
class CallSink {
 public:
  virtual ~CallSink() = default;

  virtual const Pod& pod() const = 0;
  // Blocks. An equal spec gives the same kernel again, as long as someone holds that. Throws
  // InputError.
  virtual std::shared_ptr<const Kernel> compile(KernelSpec spec) const = 0;
  // Never blocks. Throws InputError, and does nothing, if the chip or the arrays are wrong. Once
  // the job has ended, the completion is called inside it.
  virtual void call(Call call) = 0;
};

}  // namespace drypod::scheduler
