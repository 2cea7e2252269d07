#include "drypod/core/findings/site_groups.h"

#include <fmt/format.h>

#include <map>
#include <tuple>

#include "drypod/core/base/text.h"

namespace drypod {

std::string SiteGroup::describe_cores() const {
  std::vector<ChipId> chips;
  std::vector<int> subcores;
  for (const Site* const site : sites) {
    chips.push_back(site->chip);
    subcores.push_back(site->subcore);
  }
  std::string in_mesh = first().place;
  if (sites.back()->place != in_mesh) in_mesh += " to " + sites.back()->place;
  if (!in_mesh.empty()) in_mesh = fmt::format(" ({})", printable(in_mesh));
  return fmt::format("{}{} {}", describe_chips(chips), in_mesh,
                     describe_core(first().kind, first().core, subcores));
}

std::vector<SiteGroup> group_sites(const std::vector<Site>& sites) {
  std::vector<SiteGroup> groups;
  std::map<std::tuple<CoreKind, int, std::string, Stack>, size_t> positions;
  for (const Site& site : sites) {
    const auto [entry, is_new] =
        positions.try_emplace({site.kind, site.core, site.action, site.stack}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].sites.push_back(&site);
  }
  return groups;
}

}  // namespace drypod
