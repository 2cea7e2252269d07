#pragma once

#include <string>
#include <vector>

#include "drypod/devices/history/marks.h"

namespace drypod::history {

struct MissingOrder {
  std::string explanation;        // a line for each direction
  std::vector<EventId> mentions;  // the events that it speaks of
};

// Says why neither of two racing events is ordered before the other. The marks must be exact.
MissingOrder explain_missing_order(const Mark& a, const Mark& b, const EventGraph& graph,
                                   const devices::Symbols& symbols);

}  // namespace drypod::history
