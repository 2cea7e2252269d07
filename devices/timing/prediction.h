#pragma once

#include "drypod/core/proto/timing.pb.h"
#include "drypod/devices/timing/simulator.h"

namespace drypod::timing {

// Sums up a simulator that has finished.
void predict(const Simulator& simulator, proto::timing::Prediction& prediction);

}  // namespace drypod::timing
