#pragma once

#include <map>
#include <memory>
#include <vector>

#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// This host's part of a command buffer, indexed by device.
struct LoadedCommands {
  std::shared_ptr<const std::vector<Command>> all;  // owns what `by_device` points to
  std::map<ChipId, std::vector<const Command*>> by_device;
  uint32_t slots = 0;
};

// A submission, while it runs on this host.
struct LocalSubmission {
  std::shared_ptr<const LoadedCommands> commands;
  std::vector<Payload> slots;
  std::vector<uint64_t> homes;  // by slot, as in devices::Launch
  std::vector<uint32_t> returned_slots;
  int64_t execution = 0;
  bool is_traced = false;
  size_t devices_left = 0;
  wire::Completed completed;  // filled in as it runs

  uint64_t sequence_of(uint32_t command) const { return completed.sequence() + command; }

  // The span's bytes, from its first to its last. Throws ClusterError if it is outside its slot.
  Payload memory(const Span& span) const {
    expect(span.slot < slots.size() && span.offset >= 0 && span.size >= 0 &&
               span.size <= std::ssize(slots[span.slot].bytes()) - span.offset,
           "a command names memory that it does not have");
    return slots[span.slot].slice(span.offset, span.size);
  }
};

}  // namespace drypod::scheduler
