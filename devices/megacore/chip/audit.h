#pragma once

#include <optional>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/interface/outcome.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/megacore/chip/port.h"

// The checks at a kernel's two ends.
namespace drypod::megacore {

// A finding, if the chip's kernel needs more memory or semaphores than it may have.
std::optional<Finding> check_budgets(const Fabric& fabric, ChipId chip);

void check_leaks(const Fabric& fabric, Port& core, devices::Outcome& outcome);

// Makes the results of the core's chip final, and reports undefined values in them.
void seal_results(const Fabric& fabric, Port& core, devices::Outcome& outcome);

}  // namespace drypod::megacore
