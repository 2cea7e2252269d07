#include "drypod/devices/checks/iteration_checker.h"

#include <fmt/format.h>

#include "drypod/devices/checks/copy_key.h"

namespace drypod::checks {
namespace {

bool is_concerned(const BufferInfo& buffer) {
  return !buffer.is_on_core() && buffer.written && buffer.moved;
}

}  // namespace

bool IterationChecker::applies_to(const DebugInfo& kernel) {
  return std::ranges::any_of(kernel.buffers, is_concerned);
}

void IterationChecker::transfer(const devices::Dma& dma) {
  if (is_concerned(kernel_.buffers[dma.source.ref.buffer])) {
    dma.for_each_part(false, [&](const memory::Ref& part) { add(part, false, dma.site, 0); });
  }
  if (dma.destination.core.chip != core_.chip ||
      !is_concerned(kernel_.buffers[dma.destination.ref.buffer]))
    return;
  const bool is_constant = !kernel_.buffers[dma.source.ref.buffer].written && !dma.indirection;
  const uint64_t key = is_constant ? copy_key(dma, core_, 0) : 0;
  dma.for_each_part(true, [&](const memory::Ref& part) { add(part, true, dma.site, key); });
}

void IterationChecker::add(const memory::Ref& ref, bool writes, uint32_t site, uint64_t copy_key) {
  if (!is_concerned(kernel_.buffers[ref.buffer])) return;
  const auto conflicts = [&](const Uses::Entry& entry) {
    return entry.note.iteration != iteration_ && (copy_key == 0 || entry.note.copy_key != copy_key);
  };
  for (int i = 0; i < plane_count(ref); ++i) {
    const Region region = plane_of(ref, i).region();
    if (region.empty()) continue;
    const Uses::Entry* const write = writes_[ref.buffer].find(region, conflicts);
    const Uses::Entry* const other =
        write != nullptr || !writes ? write : reads_[ref.buffer].find(region, conflicts);
    if (other != nullptr) {
      const auto describe = [&](bool is_write, const Region& bytes, uint32_t at) {
        return site_on(core_,
                       (is_write ? "writes " : "reads ") + kernel_.slice_name(ref.buffer, bytes),
                       kernel_.sites[at]);
      };
      const auto [entry, is_new] = findings_.try_emplace({other->note.site, site});
      if (is_new) {
        entry->second = {
            .kind = FindingKind::kBrokenPromise,
            .message = fmt::format("steps of a parallel axis depend on each other through {}",
                                   kernel_.buffers[ref.buffer].name),
            .hint = "they may run in any order, or at once; make the axis \"arbitrary\"",
            .sites = {describe(write != nullptr, other->region, other->note.site),
                      describe(writes, region, site)},
            .count = 0};
      }
      ++entry->second.count;
    }
    Use& use = (writes ? writes_ : reads_)[ref.buffer].add(region, {iteration_, site, copy_key});
    if (use.iteration != iteration_) use.iteration = kSeveral;
    if (use.copy_key != copy_key) use.copy_key = 0;
  }
}

void IterationChecker::finish(Outcome& outcome, std::string& /*trace*/) {
  for (auto& [sites, finding] : findings_) merge_into(outcome.findings, std::move(finding));
}

}  // namespace drypod::checks
