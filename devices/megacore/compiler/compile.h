#pragma once

#include <memory>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/devices/megacore/chip/program.h"

namespace drypod::megacore {

// Throws InputError, naming the op and the user's line where it can.
std::shared_ptr<const Program> compile_kernel(KernelSpec spec);

}  // namespace drypod::megacore
