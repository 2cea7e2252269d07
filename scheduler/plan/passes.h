#pragma once

#include <vector>

#include "drypod/core/program/program.h"
#include "drypod/scheduler/plan/async.h"
#include "drypod/scheduler/plan/executables.h"
#include "drypod/scheduler/plan/graph.h"
#include "drypod/scheduler/plan/options.h"

// The planner's passes, in order. They work on three forms of a program. `resolve`, `place` and
// `specialize` build and annotate a Graph of ops on whole tensors. `lower` turns that into Async:
// steps on the bytes of single devices, in which every value is written once. `overlap` and `pack`
// choose one order for those steps and an address for each value, and `record` then emits them as
// commands. verify.h checks what each form promises the next.
//
// A pass runs on the caller's thread, and throws InputError, naming the program's line.
namespace drypod::scheduler::plan {

// Looks up every name, binds the named dimensions, and puts the ops in an order that their data
// allows, as near to the program's as can be.
Graph resolve(const program::Program& program, const Pod& pod, const PlanOptions& options);

// Gives each op its chips, and each tensor its type, sharding and encoding. An op that names no
// chips goes where it is estimated to start soonest. Adds a transfer where an operand is not
// sharded as its op needs.
void place(Graph& graph);

// Has each tensor's device choose its layout, and makes an executable for each kernel and distinct
// combination of arrays.
void specialize(Graph& graph, Executables& executables);

// Cuts ops into steps over the bytes of single devices, with a conversion wherever a layout is not
// the one that is needed.
Async lower(const Graph& graph, Executables& executables);

// Orders the steps so that a device does other work while it would wait for data. This is list
// scheduling: steps are taken in the program's order and given estimated times, and one that is
// ready early goes into an idle gap of its device, if it fits. Ordered dispatches keep their order.
std::vector<StepId> overlap(const Async& async);

class DoesNotFit : public InputError {
 public:
  using InputError::InputError;
};

// Gives each value an offset in its device's slab. It walks the steps in order, allocates each
// result by best fit, and frees each value after its last use, so values whose lifetimes do not
// overlap share bytes. Throws DoesNotFit.
Schedule pack(const Graph& graph, const Async& async, std::vector<StepId> order);

}  // namespace drypod::scheduler::plan
