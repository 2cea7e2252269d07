#pragma once

#include <vector>

#include "drypod/core/program/program.h"
#include "drypod/scheduler/plan/async.h"
#include "drypod/scheduler/plan/executables.h"
#include "drypod/scheduler/plan/graph.h"
#include "drypod/scheduler/plan/options.h"

// The planner's passes, in order. Each throws InputError, naming the program's line.
namespace drypod::scheduler::plan {

// Looks up every name, binds the named dimensions, and puts the ops in an order that their data
// allows, as near to the program's as can be.
Graph resolve(const program::Program& program, const Pod& pod, const PlanOptions& options);

// Gives each op its chips, and each tensor its type, sharding and encoding. Adds a transfer where
// an operand is not as its op needs it.
void place(Graph& graph);

// Has each tensor's device choose its layout, and makes an executable for each kernel and distinct
// combination of arrays.
void specialize(Graph& graph, Executables& executables);

// Cuts ops into steps over the bytes of single devices, with a conversion wherever a layout is not
// the one that is needed.
Async lower(const Graph& graph, Executables& executables);

// An order for the steps in which a device that would wait does other work meanwhile. Ordered
// dispatches keep theirs.
std::vector<StepId> overlap(const Async& async);

class DoesNotFit : public InputError {
 public:
  using InputError::InputError;
};

// Packs each device's values into one slab, where those whose lives do not meet share bytes. Throws
// DoesNotFit.
Schedule pack(const Graph& graph, const Async& async, std::vector<StepId> order);

}  // namespace drypod::scheduler::plan
