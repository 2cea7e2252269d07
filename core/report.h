#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/finding.h"

namespace drypod {

// A finding as a compiler would print it, quoting the source files that it can read.
std::string render(const Finding& finding, bool colour);
std::string render(const std::vector<Finding>& findings, bool colour);

// "chip 3", or "chips 0-255, 300".
std::string describe_chips(std::vector<ChipId> chips);

// "1.5 MiB".
std::string describe_bytes(int64_t bytes);

}  // namespace drypod
