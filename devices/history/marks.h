#pragma once

#include <optional>
#include <vector>

#include "drypod/devices/history/event_graph.h"

namespace drypod::history {

// Where one of a finding's sites is in the histories.
struct Mark {
  uint32_t site = 0;
  EventId event;
  // If not, the site made no event, as a wait that never passed. It then lies just after `event`.
  bool is_exact = false;
  // What it touched, if anything.
  const History::Buffer* buffer = nullptr;
  Region region;
};

// Finds these sites of the finding, leaving out those whose core has no history. The marks point
// into the graph.
std::vector<Mark> find_marks(const Finding& finding, std::span<const uint32_t> sites,
                             const EventGraph& graph, const devices::Symbols& symbols);

}  // namespace drypod::history
