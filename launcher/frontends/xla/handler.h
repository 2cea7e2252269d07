#pragma once

#include <cstdint>
#include <memory>

#include "drypod/launcher/job/controller.h"

// The XLA custom call that stands in for a TPU's. Its last operand is the device's partition id,
// and its attributes are:
//
//   kernel          a drypod.proto.Kernel as JSON; empty for a checkpoint
//   collective      optional; makes it a Collective, and `kernel` gives only a name and a stack
//   all_reach       of a collective: whether it is outside all branches and loops of unknown length
//   job             the number that `connect_xla` gave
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
  int job;
};

// Gives `controller` the next job number, from 0, and keeps it until the process ends.
XlaTarget connect_xla(std::shared_ptr<Controller> controller);

// A multi-controller job is its process's only one. There, call this before each compilation, and
// compile one at a time. Then all processes number call sites and runs alike. `device_set` is
// positive, and identifies the devices.
void begin_xla_executable(int32_t device_set);

}  // namespace drypod::launcher
