#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

inline void expect(bool condition, const char* otherwise) {
  if (!condition) throw ClusterError(otherwise);
}

// A script, sorted out by the devices of this host.
struct Routine {
  std::shared_ptr<const std::vector<Command>> commands;
  std::map<ChipId, std::vector<const Command*>> by_device;
  uint32_t slots = 0;
};

// A submission, while it runs on this host.
struct Batch {
  std::shared_ptr<const Routine> routine;
  std::vector<Payload> slots;
  std::vector<uint32_t> returned_slots;
  int64_t execution = 0;
  bool is_traced = false;
  size_t devices_left = 0;
  Completed completed;

  uint64_t sequence_of(uint32_t command) const { return completed.sequence + command; }

  // From its first byte to its last. Throws ClusterError if it is outside its slot.
  Payload memory(const Span& span) const {
    expect(span.slot < slots.size() && span.offset >= 0 && span.size >= 0 &&
               span.size <= std::ssize(slots[span.slot].bytes()) - span.offset,
           "a command names memory that it does not have");
    return slots[span.slot].slice(span.offset, span.size);
  }
};

}  // namespace drypod::scheduler
