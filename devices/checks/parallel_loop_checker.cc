#include "drypod/devices/checks/parallel_loop_checker.h"

#include <fmt/format.h>

namespace drypod::checks {

void ParallelLoopChecker::parallel_loop(LoopStage stage) {
  switch (stage) {
    case LoopStage::kEntered:
    case LoopStage::kEnteredWithCarry:
      return loops_.push_back({iteration_ + 1, iteration_ + 1, stage != LoopStage::kEntered});
    case LoopStage::kNextIteration:
      loops_.back().current = ++iteration_;
      return;
    case LoopStage::kLeft:
      loops_.pop_back();
      if (loops_.empty()) uses_.clear();
  }
}

void ParallelLoopChecker::access(const memory::Ref& ref, bool writes, uint32_t site) {
  if (!ref.assumed.adds) return add(ref, writes ? kWrite : kRead, site);
  if (writes) add(ref, kAdd, site);
}

void ParallelLoopChecker::transfer(const devices::Dma& dma) {
  if (loops_.empty()) return;
  dma.for_each_part(false, [&](const memory::Ref& part) { add(part, kRead, dma.site); });
  if (dma.indirection && dma.indirection->offsets) add(*dma.indirection->offsets, kRead, dma.site);
  if (dma.destination.core != core_) return;
  const Kind kind = dma.indirection && dma.indirection->adds ? kAdd : kWrite;
  dma.for_each_part(true, [&](const memory::Ref& part) { add(part, kind, dma.site); });
}

const ParallelLoopChecker::Loop* ParallelLoopChecker::loop_past(int64_t iteration) const {
  const auto loop = std::ranges::find_if(loops_, [&](const Loop& each) {
    return iteration >= each.first && iteration < each.current;
  });
  return loop != loops_.end() ? &*loop : nullptr;
}

void ParallelLoopChecker::add(const memory::Ref& ref, Kind kind, uint32_t site) {
  if (loops_.empty() || !watches(ref.buffer)) return;
  const auto describe = [&](Kind done, const Region& region, uint32_t at) {
    static constexpr std::array kVerbs{"reads ", "writes ", "adds to "};
    return site_on(core_, kVerbs[done] + kernel_.slice_name(ref.buffer, region), kernel_.sites[at]);
  };
  const auto conflicts = [&](const Uses::Entry& entry) {
    return loop_past(entry.note.iteration) != nullptr;
  };
  std::array<Uses, 3>& uses = uses_[ref.buffer];
  for (int i = 0; i < plane_count(ref); ++i) {
    const Region region = plane_of(ref, i).region();
    if (region.empty()) continue;
    for (const Kind earlier : {kWrite, kAdd, kRead}) {
      if (earlier == kind && kind != kWrite) continue;
      const Uses::Entry* const other = uses[earlier].find(region, conflicts);
      if (other == nullptr) continue;
      // A loop that compacts an array in place stores where a carried count says, which is known
      // only once the earlier loads are done.
      const bool may_be_ordered = earlier == kRead && loop_past(other->note.iteration)->has_carry;
      Finding& finding = findings_[{other->note.site, site}];
      if (!finding.sites.empty()) {
        ++finding.count;
        break;
      }
      finding = {
          .kind = FindingKind::kBrokenPromise,
          .severity = may_be_ordered ? Severity::kWarning : Severity::kError,
          .message = fmt::format("iterations of a parallel_loop depend on each other through {}",
                                 kernel_.buffers[ref.buffer].name),
          .hint =
              may_be_ordered
                  ? "this is safe only if the store needs a carried value that comes from that load"
                  : "the compiler may reorder them; carry the value, or use pl.loop",
          .sites = {describe(earlier, other->region, other->note.site),
                    describe(kind, region, site)}};
      break;
    }
    Use& use = uses[kind].add(region, {iteration_, site});
    if (loop_past(use.iteration) == nullptr) use = {iteration_, site};
  }
}

void ParallelLoopChecker::finish(Outcome& outcome, std::string& /*trace*/) {
  for (auto& [sites, finding] : findings_) merge_into(outcome.findings, std::move(finding));
}

}  // namespace drypod::checks
