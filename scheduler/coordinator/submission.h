#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drypod/scheduler/dispatch.h"
#include "drypod/scheduler/observer.h"
#include "drypod/scheduler/recording.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// A command buffer that is ready to run.
struct Work {
  std::shared_ptr<const Recording> recording;
  std::vector<Binding> bindings;  // by slot
  std::vector<Buffer> held;
  bool is_reusable = false;
  std::optional<int64_t> execution;  // by default, one of its own
};

// A one-dispatch program as a command buffer. It must be well formed.
Work work_of(Dispatch dispatch);

// Work that has its place in the global order, and is not over.
struct Flight {
  uint64_t sequence = 0;
  Work work;
  Completion completion;
  std::shared_ptr<const Observer> observer;
  uint64_t dispatches = 0;
  size_t parts_left = 0;  // hosts and inline devices
  std::vector<Finding> errors;
  std::string error;

  // A message for `host`, with those of the slots' memory that are there.
  Submit submit(HostId host, const std::vector<uint32_t>& slots) const;
};

}  // namespace drypod::scheduler
