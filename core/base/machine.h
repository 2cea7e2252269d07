#pragma once

#include <cstdint>

namespace drypod {

// The bytes that this process could fill: the machine's, or less under a control group's limit or a
// limit on its address space.
int64_t machine_memory();

}  // namespace drypod
