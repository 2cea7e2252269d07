#pragma once

#include <optional>

#include "core/finding.h"
#include "devices/checks/outcome.h"
#include "devices/megacore/machine/fabric.h"
#include "devices/megacore/machine/port.h"

// The checks at a kernel's two ends.
namespace drypod::megacore {

// A finding, if the chip's kernel needs more memory or semaphores than it may have.
std::optional<Finding> check_budgets(const Fabric& fabric, ChipId chip);

void check_leaks(const Fabric& fabric, Port& core, checks::Outcome& outcome);

// Makes the results of the core's chip final, and reports undefined values in them.
void seal_results(const Fabric& fabric, Port& core, checks::Outcome& outcome);

}  // namespace drypod::megacore
