#pragma once

#include <memory>

#include "drypod/devices/interface/target.h"

namespace drypod::megacore {

// Every kind of TPU has the same layouts and built-in kernels.
std::unique_ptr<devices::Target> make_target();
// The host device runs those kernels too. It prefers row-major arrays, and holds any.
std::unique_ptr<devices::Target> make_host_target();

}  // namespace drypod::megacore
