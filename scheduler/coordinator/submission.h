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

// A command buffer with its memory, ready to run.
struct Work {
  std::shared_ptr<const Recording> recording;
  std::vector<Binding> bindings;  // by slot
  std::vector<Buffer> buffers;    // by slot; they stay allocated unless the user frees them
  // These keep the workers' memory even then. An inline device binds it anew for each command.
  std::vector<std::shared_ptr<const void>> leases;
  bool is_reusable = false;          // so the workers should keep its commands
  std::optional<int64_t> execution;  // by default, one of its own
};

// Turns a valid dispatch into a command buffer, with a slot for each array.
Work work_of(Dispatch dispatch);

// Work that has its place in the global order, and is not over.
struct Submission {
  uint64_t sequence = 0;
  Work work;
  Completion completion;
  std::shared_ptr<const Observer> observer;
  uint64_t dispatches = 0;
  size_t reports_left = 0;  // one from each host, and one for each inline device
  std::vector<Finding> errors;
  std::string host_error;  // thrown by a call on the host device

  // A Submit for `host` that binds these slots, and has no commands yet.
  Submit message_for(HostId host, const std::vector<uint32_t>& slots) const;
  // Describes one of its dispatches, without the traces.
  Activity activity_of(const Command& dispatch) const;
  // Shows the observer its other commands. They leave no trace, so that need not wait for them.
  void show_moves() const;
};

}  // namespace drypod::scheduler
