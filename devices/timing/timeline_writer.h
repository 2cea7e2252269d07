#pragma once

#include <cstdint>

#include "drypod/devices/timing/task_state.h"

namespace drypod::timing {

// Writes the events of a replay to the timeline and the stats. Each method is named for an event.
class TimelineWriter {
 public:
  explicit TimelineWriter(Simulator& simulator)
      : simulator_(simulator), timeline_(simulator.timeline()) {}

  // These return the wait's label.
  LabelId waited(ProcessorState& processor, uint32_t wait, Time now, uint64_t flow);
  LabelId waited_at_barrier(const ChipState& chip, Time end);
  // Returns the flow id that links the transfer to its arrival, which viewers draw as an arrow.
  uint64_t transferred(const TransferQueue::Entry& entry, Time start, Time landing);
  void arrived(const BoundTransfer& bound, Time now, uint64_t flow);
  void left_scope(ProcessorState& processor, Time now);
  void left_kernel(const ChipState& chip, Time now);

 private:
  Timeline::Line& line_of(const ProcessorState& processor, Track::Kind kind, size_t lane = 0);

  Simulator& simulator_;
  Timeline& timeline_;
};

}  // namespace drypod::timing
