#pragma once

#include <span>
#include <string>
#include <vector>

#include "drypod/devices/interface/debug_info.h"

namespace drypod::history {

// Gives each finding the evidence that the histories of its dispatch hold. Does nothing if there
// are none. `is_earlier` says that other dispatches may run before the findings are reported.
// Throws ClusterError if a history is malformed.
void add_evidence(std::span<Finding> findings, std::span<const std::string> histories,
                  const devices::Symbols& symbols, bool is_earlier = false);

// The start of a deadlock's evidence. `graph` has, for each site, those that would signal it.
std::string evidence_of_waits(const std::vector<std::vector<size_t>>& graph,
                              const std::vector<size_t>& cycle);

}  // namespace drypod::history
