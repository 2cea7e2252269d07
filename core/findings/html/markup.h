#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/findings/finding.h"

// What the parts of the HTML report share.
namespace drypod::html {

// For an element's text or a quoted attribute. Every string from a finding goes through this.
std::string escape(std::string_view text);
// "ring.py:4", escaped.
std::string place_of(const std::string& file, int line);

// The number that the page gives each site of a finding. Sites that are listed together share one.
using SiteNumbers = std::vector<int>;
std::string badge(int number);

}  // namespace drypod::html
