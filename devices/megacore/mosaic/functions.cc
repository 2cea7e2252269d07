#include "drypod/devices/megacore/mosaic/functions.h"

#include "drypod/core/base/error.h"

namespace drypod::megacore::mosaic {

std::map<CoreKind, Op*> find_entries(Module& module) {
  std::map<CoreKind, Op*> entries;
  for (Op& function : module.functions) {
    if (!function.attributes.has("dimension_semantics") &&
        !function.attributes.has("tpu.core_type"))
      continue;
    const std::optional<CoreKind> kind =
        core_kind_named(function.attributes.keyword_or("tpu.core_type", "tc"));
    if (!kind) throw InputError("it has a function for an unknown kind of core");
    entries.try_emplace(*kind, &function);
  }
  if (entries.empty() && !module.functions.empty())
    entries[CoreKind::kMain] = &module.functions.front();
  const auto has_body = [](const auto& entry) { return entry.second->regions.size() == 1; };
  if (entries.empty() || !std::ranges::all_of(entries, has_body)) {
    throw InputError("it has no entry function");
  }
  return entries;
}

const Attributes& window_params(const Op& entry, int64_t position) {
  static const Attributes kNone;
  if (!entry.attributes.has("window_params")) return kNone;
  const std::vector<Attribute>& all = entry.attributes.at("window_params").items;
  const int64_t prefetched = entry.attributes.integer_or("scalar_prefetch", 0);
  const bool has_window =
      prefetched >= 0 && position >= prefetched && position - prefetched < std::ssize(all);
  return has_window ? all[position - prefetched].fields : kNone;
}

void place_kernel(Module& module, const Stack& call) {
  module.sites[0] = call.empty() && module.sites.size() > 1 ? module.sites[1] : call;
}

}  // namespace drypod::megacore::mosaic
