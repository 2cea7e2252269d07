#pragma once

#include "drypod/core/proto/timing.pb.h"

namespace drypod::timing {

// Adds what to change, judging by the prediction's other fields.
void advise(proto::timing::Prediction& prediction);

}  // namespace drypod::timing
