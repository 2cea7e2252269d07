#pragma once

#include <string>

namespace drypod::proto::timing {
class Prediction;
}

namespace drypod::scheduler {

// For the terminal.
std::string summarise(const proto::timing::Prediction& prediction, const std::string& pod);

}  // namespace drypod::scheduler
