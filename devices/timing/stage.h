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

// A task made ready to replay: its traces, with every counter, route and label looked up.
namespace drypod::timing {

struct Processor;
struct Stage;

struct CounterState {
  int64_t value = 0;
  std::vector<Processor*> waiters;
};

struct Raise {
  CounterState* counter = nullptr;  // null for none
  int64_t amount = 0;
  Time latency = 0;
};

struct Queue;

struct BoundTransfer {
  const Transfer* transfer;
  Queue* queue;
  Raise landed;
  Raise sent;
  LabelId label;
};

// The transfers of one processor between two places. The first of them is streaming.
struct Queue {
  struct Entry {
    Processor* issuer;
    const BoundTransfer* bound;
    CriticalPaths::Point issued;
  };

  Route route;
  std::deque<Entry> entries;
  int64_t bytes_left = 0;  // of the first
  Time started = 0;
};

// What the tasks of an execution share.
struct Commons {
  std::map<std::tuple<ChipId, int32_t, int32_t>, CounterState> lasting;  // by chip, core and key
  std::map<std::tuple<ProcessorId, Place, Place, uint32_t>, Queue> queues;
};

// One chip's share of a task.
struct Part {
  Stage* stage;
  ChipId chip;
  int32_t kernel;
  std::vector<Processor*> processors;
  CriticalPaths::Point entered;
  size_t running = 0;
};

struct Processor {
  ProcessorTrace trace;
  Part* part = nullptr;
  // By the trace's tables.
  std::vector<Raise> signals;
  std::vector<BoundTransfer> transfers;
  std::vector<CounterState*> awaited;

  size_t next = 0;
  double share_left = 1;  // of the work at `next`
  CriticalPaths::Path path = CriticalPaths::kEmpty;
  std::optional<Time> blocked_since;
  std::vector<std::pair<Name, Time>> scopes;
  Ledger::ProcessorUse use;

  // Filled when first needed.
  std::vector<std::optional<LabelId>> wait_labels;
  std::vector<std::optional<LabelId>> scope_labels;
  Timeline::Line* wait_line = nullptr;
  std::vector<Timeline::Line*> transfer_lanes;
};

struct Stage {
  // Adds the task's bytes to the ledger. Throws ClusterError if a trace is malformed.
  Stage(const Task& task, Simulator& simulator, Commons& commons);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  std::map<ChipId, Part> parts;
  std::vector<Processor> processors;
  std::deque<CounterState> counters;
  // Set if no chip starts until all have entered, and then heard so.
  std::optional<Time> barrier_latency;

  size_t task = 0;  // its place in the execution
  size_t entered = 0;
  size_t holders = 0;  // parts that have not ended, and transfers and signals on their way
};

}  // namespace drypod::timing
