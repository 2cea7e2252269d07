#pragma once

#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"

namespace drypod {

// Sites that differ only in their chip or subcore. It points into the finding's sites.
struct SiteGroup {
  const Site& first() const { return *sites.front(); }
  // "chips 0-3 (x=0 to x=3) core 0"
  std::string describe_cores() const;

  std::vector<const Site*> sites;
};

std::vector<SiteGroup> group_sites(const std::vector<Site>& sites);

}  // namespace drypod
