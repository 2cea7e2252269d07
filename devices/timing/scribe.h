#pragma once

#include <cstdint>

#include "drypod/devices/timing/stage.h"

namespace drypod::timing {

// Puts what the processors of a replay do on the timeline, and in the ledger.
class Scribe {
 public:
  explicit Scribe(Simulator& simulator) : simulator_(simulator), timeline_(simulator.timeline()) {}

  // These return the wait's label.
  LabelId waited(Processor& processor, uint32_t wait, Time now, uint64_t flow);
  LabelId waited_at_barrier(const Part& part, Time end);
  // Returns the flow of an arrow that leaves the transfer.
  uint64_t transferred(const Queue::Entry& entry, Time start, Time landing);
  void arrived(const BoundTransfer& bound, Time now, uint64_t flow);
  void left_scope(Processor& processor, Time now);
  void left_kernel(const Part& part, Time now);

 private:
  Timeline::Line& line_of(const Processor& processor, Track::Kind kind, size_t lane = 0);

  Simulator& simulator_;
  Timeline& timeline_;
};

}  // namespace drypod::timing
