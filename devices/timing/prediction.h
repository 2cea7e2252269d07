#pragma once

#include "drypod/devices/timing/simulator.h"

namespace drypod::proto::timing {
class Prediction;
}

namespace drypod::timing {

// Sums up a simulator that has finished.
void predict(const Simulator& simulator, proto::timing::Prediction& prediction);

}  // namespace drypod::timing
