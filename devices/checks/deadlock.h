#pragma once

#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/checks/inputs.h"

namespace drypod::checks {

// Lists the blocked cores, and the cycle in which they wait for one another if there is one.
// With `has_evidence`, the finding also says who waits for whom.
Finding describe_deadlock(std::vector<BlockedCore> blocked, bool has_evidence = false);

}  // namespace drypod::checks
