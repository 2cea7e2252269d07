#pragma once

#include <memory>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/devices/megacore/chip/executable.h"

namespace drypod::megacore {

// Imports and upgrades the Mosaic module, binds its arguments to buffers, simplifies it, finds its
// values' live ranges, and lowers each op. Thread-safe. Throws InputError, naming the op and the
// user's line where it can.
std::shared_ptr<const Executable> compile_kernel(KernelSpec spec, bool is_debugged);

}  // namespace drypod::megacore
