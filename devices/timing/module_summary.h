#pragma once

#include <vector>

#include "drypod/core/proto/timing.pb.h"
#include "drypod/devices/timing/simulator.h"

// The parts of a prediction that come from XLA's modules.
namespace drypod::timing {

// Adds the step, the peak of HBM, and the modules' notes.
void add_step(const Simulator& simulator, proto::timing::Prediction& prediction);

// These add the rows of the kernels that were priced once, and not replayed at each call.
void add_priced_kernels(const Stats& stats, std::vector<proto::timing::Prediction::Kernel>& rows);
void add_priced_waits(const Stats& stats, std::vector<proto::timing::Prediction::Wait>& rows);

}  // namespace drypod::timing
