#include "drypod/devices/checks/annotation_checker.h"

#include <fmt/format.h>

namespace drypod::checks {

void AnnotationChecker::access(const memory::Ref& ref, bool writes, uint32_t site) {
  if (!watches(ref.buffer)) return;
  for (int i = 0; i < plane_count(ref); ++i) {
    const Sites::Entry own{plane_of(ref, i).region(), site};
    if (own.region.empty()) continue;
    if (ref.assumed.no_store) constant_loads_[ref.buffer].add(own.region, site);
    if (writes) {
      stores_[ref.buffer].add(own.region, site);
      if (ref.assumed.no_dependencies) unordered_stores_[ref.buffer].add(own.region, site);
      if (const auto* load = constant_loads_[ref.buffer].find(own.region))
        add(true, ref.buffer, own, *load);
    } else if (ref.assumed.no_store || ref.assumed.no_dependencies) {
      Sites& stores = (ref.assumed.no_store ? stores_ : unordered_stores_)[ref.buffer];
      if (const auto* store = stores.find(own.region))
        add(ref.assumed.no_store, ref.buffer, *store, own);
    }
  }
}

void AnnotationChecker::add(bool is_no_store, int32_t buffer, const Sites::Entry& store,
                            const Sites::Entry& load) {
  const auto [entry, is_new] = findings_.try_emplace({store.note, load.note});
  if (!is_new) {
    ++entry->second.count;
    return;
  }
  const auto site = [&](const char* verb, const Sites::Entry& access) {
    return site_on(core_, verb + kernel_.slice_name(buffer, access.region),
                   kernel_.sites[access.note]);
  };
  const std::string& name = kernel_.buffers[buffer].name;
  entry->second = {
      .kind = FindingKind::kBrokenPromise,
      .message =
          is_no_store
              ? fmt::format("{} is annotated no_store, and is stored to", name)
              : fmt::format("{} is annotated no_hazard_no_deps, and a load needs an earlier store",
                            name),
      .hint = is_no_store
                  ? "the compiler may repeat the load at any time; drop the annotation"
                  : "the compiler may move the load ahead of the store; use no_hazard instead",
      .sites = {site("writes ", store), site("relies on the annotation of ", load)}};
}

void AnnotationChecker::finish(Outcome& outcome, std::string& /*trace*/) {
  for (auto& [sites, finding] : findings_) merge_into(outcome.findings, std::move(finding));
}

}  // namespace drypod::checks
