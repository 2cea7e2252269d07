#pragma once

#include <functional>
#include <map>
#include <string>

#include "drypod/core/findings/finding.h"
#include "drypod/core/tensor/tensor.h"

namespace drypod::scheduler {

struct PlanOptions {
  // These bind the named dimensions. The program's `dims` stand in for any that they leave open.
  std::map<std::string, TensorType> inputs;
  // If set, a run compares the program's expectations, and calls this on the host device's thread
  // for each that is not met.
  std::function<void(Finding)> on_mismatch;
  // A float may be off by this share of its tensor's largest expected one. With 0, every bit
  // counts.
  double tolerance = 0;
};

}  // namespace drypod::scheduler
