#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/scheduler/buffer.h"
#include "drypod/scheduler/commands.h"
#include "drypod/scheduler/kernel.h"

namespace drypod::scheduler {

// A finished command buffer. Immutable, so it may be submitted any number of times, to be run side
// by side or one after another, from any thread.
struct Recording {
  // The memory that the commands require of one slot.
  struct Need {
    ChipId device = 0;
    int64_t size = 0;
    std::optional<Buffer> buffer;  // if they name it directly
    int index = 0;                 // else, in the binding table
  };
  struct Label {
    uint32_t first_command;
    uint32_t place;
  };

  std::shared_ptr<const std::vector<Command>> commands;
  std::vector<Need> slots;
  std::vector<ChipId> devices;  // in rising order
  std::map<ExecutableId, std::shared_ptr<const Kernel>> kernels;
  std::vector<Frame> places;
  std::vector<Label> labels;  // in rising order

  // The place in the user's program that a command came from, or null.
  const Frame* label_of(uint32_t command) const {
    const auto next = std::ranges::upper_bound(labels, command, {}, &Label::first_command);
    return next == labels.begin() ? nullptr : &places[std::prev(next)->place];
  }
};

}  // namespace drypod::scheduler
