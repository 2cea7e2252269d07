#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/ids.h"
#include "core/payload.h"
#include "core/report.h"
#include "devices/device.h"

// What a front end gives the coordinator.
namespace drypod::scheduler {

// Workers forget a kernel some time after its last handle is gone.
struct Kernel {
  std::shared_ptr<const devices::Executable> executable;
};

// Either error findings, or the reason that the cluster cannot run anything.
struct Failure {
  std::vector<Finding> errors;
  std::string reason;

  bool is_of_cluster() const { return errors.empty(); }
  std::string report() const { return is_of_cluster() ? reason : render(errors, /*colour=*/false); }
};

// Called once, on the control loop, so it must not block. Findings are published before it is.
using Completion = std::function<void(const std::optional<Failure>&)>;

// One chip's share of a dispatch.
struct Part {
  ChipId chip = 0;
  std::shared_ptr<const Kernel> kernel;
  // One for each operand, then each result, of the size that the kernel's spec gives. A result and
  // the operand that it aliases are the same memory. All must live until the completion.
  std::vector<Payload> bindings;
};

// Kernels that run together on different chips. Dispatches that share a chip run in the order in
// which they were submitted.
struct Dispatch {
  int64_t execution = 0;
  int first_position = 0;   // the logical device id of parts[0]
  std::vector<Part> parts;  // by logical device id; the whole mesh, if they communicate
};

}  // namespace drypod::scheduler
