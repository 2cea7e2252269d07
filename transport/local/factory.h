#pragma once

#include <memory>
#include <vector>

#include "drypod/transport/transport.h"

namespace drypod::transport {

// Returns the ends of a job whose hosts all live in this process, indexed by host. They may be
// destroyed in any order, and `close` does not block. Throws InputError unless `hosts` is positive.
std::vector<std::unique_ptr<Transport>> make_local(int hosts);

}  // namespace drypod::transport
