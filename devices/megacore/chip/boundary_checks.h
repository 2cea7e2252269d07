#pragma once

#include <optional>

#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/megacore/chip/port.h"

// The checks when a kernel starts and when it ends. Call them only while no core runs.
namespace drypod::megacore {

// Returns a finding if the chip's kernel needs more memory or semaphores than it may have.
std::optional<Finding> check_budgets(const Fabric& fabric, ChipId chip);

// Reports the counts that are left on the core's semaphores.
void check_leaks(const Fabric& fabric, Port& core, devices::Outcome& outcome);

// Makes the results of the core's chip final, and reports undefined values in them.
void seal_results(const Fabric& fabric, Port& core, devices::Outcome& outcome);

}  // namespace drypod::megacore
