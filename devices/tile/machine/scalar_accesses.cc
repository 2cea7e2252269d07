#include "drypod/devices/tile/machine/scalar_accesses.h"

#include <utility>

namespace drypod::tile {

void ScalarAccesses::add(uint32_t pc, uint32_t address, uint32_t bytes, bool is_store,
                         bool is_poll) {
  // Nothing writes the runtime arguments, so a load of them cannot race.
  if (address < l1_.low().first_shared || (!is_store && l1_.low().arguments.holds(address))) return;
  if (!is_store && (is_poll || l1_.is_signalled(address))) {
    flush();
    return l1_.poll(address, issuer_);
  }

  Range& range = ranges_[pc % ranges_.size()];
  if (range.pc != pc || address < range.begin || address > range.end) {
    record(range);
    range = {pc, issuer_.site, address, address, is_store};
  }
  range.end = std::max(range.end, address + bytes);
  has_ranges_ = true;
  if (is_store && !std::exchange(has_stores_, true)) l1_.toggle_unannounced();
  if (is_store && l1_.is_semaphore(address)) flush();
}

void ScalarAccesses::flush() {
  if (!std::exchange(has_ranges_, false)) return;
  for (Range& range : ranges_) record(range);
  if (std::exchange(has_stores_, false)) l1_.toggle_unannounced();
  if (std::exchange(has_signalled_, false)) issuer_.tick();
}

void ScalarAccesses::record(Range& range) {
  const uint32_t bytes = range.end - range.begin;
  if (bytes == 0) return;
  Access access = issuer_.access(range.is_store ? Access::Kind::kStore : Access::Kind::kLoad);
  access.site = range.site;
  l1_.check(range.begin, bytes, range.is_store, {issuer_.who, range.site});
  l1_.record(range.begin, bytes, access, issuer_.clock);
  // A lone word may be a flag for another processor of the core.
  if (range.is_store && bytes == sizeof(uint32_t)) {
    const bool is_traced = !issuer_.probes.empty() && l1_.is_semaphore(range.begin);
    l1_.announce_store(range.begin, issuer_.clock, access, is_traced);
    if (is_traced)
      issuer_.probes.report(&devices::Probe::signal, issuer_.counter(range.begin), 1, range.site);
    has_signalled_ = true;
  }
  range = {};
}

}  // namespace drypod::tile
