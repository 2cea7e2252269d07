#pragma once

#include "drypod/scheduler/plan/async.h"
#include "drypod/scheduler/plan/executables.h"
#include "drypod/scheduler/plan/graph.h"

// What each phase promises the next. A program's faults have been refused before, so these throw
// std::logic_error: the fault is the planner's.
namespace drypod::scheduler::plan {

// Every tensor is defined before its uses, and lies whole on the chips of the ops that need that.
void verify_tensors(const Graph& graph);

// Every value is defined once and before its uses, on its step's device and with the size that the
// step takes it for.
void verify_async(const Async& async, const Executables& executables);

// The order respects the data, and values that live at once share no bytes.
void verify_schedule(const Async& async, const Schedule& schedule);

}  // namespace drypod::scheduler::plan
