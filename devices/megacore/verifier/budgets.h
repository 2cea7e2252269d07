#pragma once

#include <vector>

#include "drypod/devices/megacore/verifier/spills.h"
#include "drypod/devices/megacore/verifier/verify.h"

namespace drypod::megacore::verifier {

// One program of a kernel, and what it is compiled for.
struct Compilation {
  const mosaic::Module& module;
  const mosaic::Op& entry;
  CoreKind kind;
  const KernelSpec& kernel;
  const ChipSpec& chip;
  const CompilerSettings& settings;
};

// Adds an error where a lower bound of VMEM, SMEM or semaphores is over its limit, and a warning
// where only an estimate is.
VmemUse check_budgets(const Compilation& compilation, const Spills& spills,
                      std::vector<Finding>& findings);

}  // namespace drypod::megacore::verifier
