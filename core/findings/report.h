#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"

namespace drypod {

// A finding as a compiler would print it, quoting the source files that it can read.
std::string render(const Finding& finding, bool colour);
std::string render(const std::vector<Finding>& findings, bool colour);

}  // namespace drypod
