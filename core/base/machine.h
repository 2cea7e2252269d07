#pragma once

#include <cstdint>

namespace drypod {

// The memory available to this process, in bytes: the least of the machine's, its control group's
// limit and its limit on address space.
int64_t machine_memory();

}  // namespace drypod
