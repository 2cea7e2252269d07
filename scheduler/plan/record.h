#pragma once

#include <memory>

#include "drypod/scheduler/plan/async.h"
#include "drypod/scheduler/plan/executables.h"
#include "drypod/scheduler/plan/options.h"
#include "drypod/scheduler/recording.h"

namespace drypod::scheduler::plan {

// The last pass: emits the command buffer. Its binding table holds the inputs, the outputs, and
// then the slabs in order of their devices.
std::shared_ptr<const Recording> record(const Graph& graph, const Async& async,
                                        const Schedule& schedule, const Executables& executables,
                                        const PlanOptions& options);

}  // namespace drypod::scheduler::plan
