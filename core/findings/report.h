#pragma once

#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"

namespace drypod {

// Formats findings as a compiler would, quoting the source files that can be read.
std::string render(const Finding& finding, bool colour);
std::string render(const std::vector<Finding>& findings, bool colour);

}  // namespace drypod
