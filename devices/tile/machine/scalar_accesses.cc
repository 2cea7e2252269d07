#include "drypod/devices/tile/machine/scalar_accesses.h"

#include <utility>

namespace drypod::tile {

void ScalarAccesses::add(uint32_t pc, uint32_t address, uint32_t bytes, bool is_store,
                         bool is_poll) {
  // Nothing writes the arguments.
  if (!is_store && address >= abi::kArguments && address < abi::kL1Allocatable) return;
  if (!is_store && (is_poll || l1_.is_signalled(address))) {
    flush();
    return l1_.poll(address, issuer_);
  }

  Run& run = runs_[pc % runs_.size()];
  if (run.pc != pc || address < run.begin || address > run.end) {
    record(run);
    run = {pc, issuer_.site, address, address, is_store};
  }
  run.end = std::max(run.end, address + bytes);
  has_runs_ = true;
  if (is_store && is_semaphore(address)) flush();
}

void ScalarAccesses::flush() {
  if (!std::exchange(has_runs_, false)) return;
  for (Run& run : runs_) record(run);
  if (std::exchange(has_signalled_, false)) issuer_.tick();
}

void ScalarAccesses::record(Run& run) {
  const uint32_t bytes = run.end - run.begin;
  if (bytes == 0) return;
  Access access = issuer_.access(run.is_store ? Access::Kind::kStore : Access::Kind::kLoad);
  access.site = run.site;
  l1_.check(run.begin, bytes, run.is_store, {issuer_.who, run.site});
  l1_.record(run.begin, bytes, access, issuer_.clock);
  // A lone word may be a flag for another processor of the core.
  if (run.is_store && bytes == sizeof(uint32_t)) {
    const bool is_traced = !issuer_.probes.empty() && is_semaphore(run.begin);
    l1_.announce_store(run.begin, issuer_.clock, access, is_traced);
    if (is_traced)
      issuer_.probes.report(&devices::Probe::signal, issuer_.counter(run.begin), 1, run.site);
    has_signalled_ = true;
  }
  run = {};
}

}  // namespace drypod::tile
