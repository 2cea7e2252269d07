#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/findings/finding.h"

namespace drypod {

// The findings as a SARIF 2.1.0 log. Files below the working directory get relative paths, as code
// scanning services need.
std::string to_sarif(const std::vector<Finding>& findings, std::string_view tool_version);

}  // namespace drypod
