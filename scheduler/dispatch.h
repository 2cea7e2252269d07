#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"
#include "drypod/scheduler/failure.h"
#include "drypod/scheduler/kernel.h"

// A program of one dispatch, on arrays in the caller's own memory. It is what a JAX call becomes.
namespace drypod::scheduler {

// One chip's share of a dispatch.
struct Part {
  ChipId chip = 0;
  std::shared_ptr<const Kernel> kernel;
  // One for each operand, then each result, of the size that the kernel's spec gives. A result and
  // the operand that it aliases are the same memory. All must live until the completion.
  std::vector<Payload> bindings;
  // Set, in place of `bindings`, for a call from a client on another host. The arrays are then that
  // host's buffers, numbered from this.
  BufferId first_buffer = kNoBuffer;
};

// Kernels that run together on different chips. Dispatches that share a chip run in the order in
// which they were submitted.
struct Dispatch {
  int64_t execution = 0;
  int first_position = 0;   // the logical device id of parts[0]
  std::vector<Part> parts;  // by logical device id; the whole mesh, if they communicate
};

}  // namespace drypod::scheduler
