#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "drypod/devices/timing/critical_path.h"
#include "drypod/devices/timing/simulator.h"

// The state of a task while it is replayed: its traces, with every counter, route and label looked
// up.
namespace drypod::timing {

struct ProcessorState;
struct TaskState;

struct CounterState {
  int64_t value = 0;
  std::vector<ProcessorState*> waiters;
};

// An amount that reaches a counter after a delay.
struct Increment {
  CounterState* counter = nullptr;  // null for none
  int64_t amount = 0;
  Time latency = 0;
};

struct TransferQueue;

struct BoundTransfer {
  const TracedTransfer* transfer;
  TransferQueue* queue;
  Increment landed;
  Increment sent;
  LabelId label;
};

// The transfers of one processor between two places. The first of them is streaming.
struct TransferQueue {
  struct Entry {
    ProcessorState* issuer;
    const BoundTransfer* bound;
    CriticalPaths::Point issued;
  };

  Route route;
  std::deque<Entry> entries;
  int64_t bytes_left = 0;  // of the first
  Time started = 0;
};

// What the tasks of an execution share.
struct ExecutionState {
  std::map<std::tuple<ChipId, int32_t, int32_t>, CounterState> persistent;  // by chip, core, key
  std::map<std::tuple<ProcessorId, Place, Place, uint32_t>, TransferQueue> queues;
};

// One chip's share of a task.
struct ChipState {
  TaskState* task;
  ChipId id;
  int32_t kernel;
  const devices::DebugInfo* debug_info;  // null if it runs no kernel
  std::vector<ProcessorState*> processors;
  CriticalPaths::Point entered;
  size_t running = 0;
  std::optional<LabelId> label;  // if the kernel is an op of a module
};

struct ProcessorState {
  ProcessorTrace trace;
  ChipState* chip = nullptr;
  // By the trace's tables.
  std::vector<Increment> signals;
  std::vector<BoundTransfer> transfers;
  std::vector<CounterState*> awaited;

  size_t next = 0;
  double share_left = 1;  // of the work at `next`
  CriticalPaths::Path path = CriticalPaths::kEmpty;
  std::optional<Time> blocked_since;
  std::vector<std::pair<Name, Time>> scopes;
  Stats::ProcessorUse use;

  // Filled when first needed.
  std::vector<std::optional<LabelId>> wait_labels;
  std::vector<std::optional<LabelId>> scope_labels;
  Timeline::Line* wait_line = nullptr;
  std::vector<Timeline::Line*> transfer_lanes;
};

struct TaskState {
  // Adds the task's bytes to the stats. Throws ClusterError if a trace is malformed.
  TaskState(const Task& task, Simulator& simulator, ExecutionState& execution);
  TaskState(const TaskState&) = delete;
  TaskState& operator=(const TaskState&) = delete;

  std::map<ChipId, ChipState> chips;
  std::vector<ProcessorState> processors;
  std::deque<CounterState> counters;
  // Set if the kernel starts with a barrier: the time from the last entry until all chips start.
  std::optional<Time> barrier_latency;

  size_t index = 0;  // its place in the execution
  size_t entered = 0;
  size_t references = 0;  // running chips, and transfers and signals in flight; freed at zero
};

}  // namespace drypod::timing
