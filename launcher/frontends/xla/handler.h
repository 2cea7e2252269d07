#pragma once

#include <cstdint>
#include <memory>

#include "drypod/launcher/job/controller.h"

// The XLA custom call that stands in for a TPU's. Its last operand is the device's partition id,
// and its attributes are:
//
//   kernel          a drypod.proto.Kernel as JSON; empty for a checkpoint
//   mesh_size       the number of partitions
//   shared_key      if negative, calls with this key pair up; else only those of one call site
//   defers_failure  see scheduler::Call
namespace drypod::launcher {

// The addresses that Python registers with XLA. XLA calls the handlers on any of its threads.
struct XlaTarget {
  void* instantiate;
  void* execute;
  void* state_id;
  const void* state_info;
};

// Calls that XLA compiles from now on go to `controller`, which is kept until the process ends.
XlaTarget connect_xla(std::shared_ptr<Controller> controller);

// In a multi-controller job, call this before each compilation, and compile one at a time. Then all
// processes number call sites and runs alike. `device_set` is positive, and identifies the devices.
void begin_xla_executable(int32_t device_set);

}  // namespace drypod::launcher
