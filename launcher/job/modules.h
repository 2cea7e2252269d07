#pragma once

#include <memory>
#include <string>

#include "drypod/core/pod/pod.h"
#include "drypod/scheduler/profile/profiler.h"

// XLA's modules, as Python describes them to the timing model. Any thread may call these.
namespace drypod::launcher {

// Takes a drypod.proto.Module as JSON. If that has no data, its kernels are run now, on a cluster
// of their own with no checks, and those that fail there are left out with a note. Throws
// InputError.
std::shared_ptr<const timing::ModulePlan> plan_module(const Pod& pod, const std::string& json);

// Returns, as JSON, the prediction for one run of a module without data. No profile sees it. Throws
// InputError if one of its kernels was left out.
std::string predict_module(const Pod& pod, const std::shared_ptr<const timing::ModulePlan>& module);

}  // namespace drypod::launcher
