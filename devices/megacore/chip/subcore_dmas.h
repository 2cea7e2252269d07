#pragma once

#include <optional>

#include "drypod/devices/interface/dma.h"
#include "drypod/devices/megacore/chip/fault_reporter.h"

// The rules that only a SparseCore's DMAs have.
namespace drypod::megacore {

// Reports a linear DMA that starts inside a granule of HBM. A scalar subcore also moves only whole
// granules, so its DMA must end with one, or else with its array's row.
void check_granules(const devices::Dma& dma, const Fabric& fabric, FaultReporter& faults);

// Checks the rows that a gather or scatter names, and marks as skipped those that are `ignored`,
// out of bounds, or overwritten by a later row. Cuts the DMA's ends down to what exists. May throw
// Halt.
void choose_rows(devices::Dma& dma, devices::Indirection& indirection,
                 std::optional<int32_t> ignored, const Fabric& fabric, FaultReporter& faults);

}  // namespace drypod::megacore
