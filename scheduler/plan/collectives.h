#pragma once

#include <vector>

#include "drypod/scheduler/plan/step_builder.h"

namespace drypod::scheduler::plan {

// Lowers a collective for the chips that lie along its axis. It takes and gives each one's piece;
// `split_dim` is the operand's dimension on that axis. The pieces may come back in any layout.
std::vector<ValueId> lower_collective(StepBuilder& builder, const op::Collective& collective,
                                      const std::vector<ValueId>& pieces,
                                      std::optional<int> split_dim, bool is_unsigned);

}  // namespace drypod::scheduler::plan
