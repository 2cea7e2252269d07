#include "drypod/devices/tile/machine/handoffs.h"

#include <algorithm>

namespace drypod::tile {

Handoffs::History& Handoffs::history_of(uint32_t event) {
  if (event >= histories_.size()) histories_.resize(event + 1);
  return histories_[event];
}

void Handoffs::signal(Issuer& issuer, uint32_t event) {
  if (!issuer.tracks_order) return;
  History& history = history_of(event);
  history.clocks.resize(kKept);
  history.clocks[history.count++ % kKept] = issuer.clock;
  issuer.tick();
  if (issuer.probes.empty()) return;
  issuer.probes.report(&devices::Probe::signal,
                       issuer.counter(counter_id(CounterKind::kHandoff, event)), 1, issuer.site);
}

void Handoffs::await(Issuer& issuer, uint32_t event, uint32_t spare) {
  if (!issuer.tracks_order) return;
  History& history = history_of(event);
  const int64_t needed = history.count - spare;
  int64_t& awaited = history.awaited[issuer.who.processor];
  if (needed <= awaited) return;
  awaited = needed;
  issuer.clock.join(history.clocks[std::max(needed - 1, history.count - kKept) % kKept]);
  if (issuer.probes.empty()) return;
  issuer.probes.report(&devices::Probe::wait, {counter_id(CounterKind::kHandoff, event), needed,
                                               std::nullopt, issuer.site, "compute handoff"});
}

}  // namespace drypod::tile
