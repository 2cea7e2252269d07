#include "drypod/devices/checks/race_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace drypod::checks {
namespace {

bool is_dma(const Access& access) {
  return access.actor == Actor::kLocalDma || access.actor == Actor::kRemoteDma;
}

Site site_of(const Access& access, const Symbols& symbols) {
  static constexpr std::array kActors = {"", "pipeline ", "DMA ", "remote DMA "};
  const CoreId owner = access.buffer.owner;
  const DebugInfo& kernel = symbols(owner.chip);
  std::string action = fmt::format("{}{} {}", kActors.at(static_cast<size_t>(access.actor)),
                                   access.writes ? "writes" : "reads",
                                   kernel.slice_name(access.buffer.index, access.region));
  const bool other_core =
      kernel.buffers.at(access.buffer.index).is_on_core() && owner.core != access.issuer.core;
  if (owner.chip != access.issuer.chip || other_core) {
    action += fmt::format(" on chip {}", owner.chip);
    if (other_core) action += fmt::format(" core {}", owner.core);
  }
  return {access.issuer.chip, access.issuer.core, action,
          symbols(access.issuer.chip).sites.at(access.site)};
}

std::string hint_for(const Access& a, const Access& b) {
  if (a.actor == Actor::kPipeline && b.actor == Actor::kPipeline) {
    return a.issuer == b.issuer
               ? "the pipeline fetches a block while the step before it is still being written "
                 "back; do not alias this input with the output"
               : "both cores use this block; its grid axis should probably be \"arbitrary\", not "
                 "\"parallel\"";
  }
  if (a.issuer == b.issuer) {
    return "wait for the DMA first; if DMAs share a semaphore, none is known to be done until "
           "all have been waited for";
  }
  if (a.issuer.chip == b.issuer.chip && a.actor != Actor::kRemoteDma &&
      b.actor != Actor::kRemoteDma) {
    return "the two cores need a semaphore or a core barrier between these accesses";
  }
  return is_dma(a) && is_dma(b) && a.writes && b.writes
             ? "one sender must learn, through a semaphore, that the other DMA has landed"
             : "the receiver must signal that the buffer is free before the DMA starts, and wait "
               "for the DMA before it uses the buffer";
}

}  // namespace

RaceList::Key RaceList::key_of(const Access& earlier, const Access& later, KnownOrder order) {
  const auto [low, high] = std::minmax(earlier.site, later.site);
  const bool both_cores_write = earlier.writes && later.writes &&
                                earlier.issuer.chip == later.issuer.chip &&
                                earlier.issuer != later.issuer;
  return {low, high, later.buffer.index, both_cores_write, order};
}

void RaceList::add(const Access& earlier, const Access& later, KnownOrder order) {
  ++pairs_.try_emplace(key_of(earlier, later, order), earlier, later, 0).first->second.count;
}

bool RaceList::has(const Access& earlier, const Access& later, KnownOrder order) const {
  return pairs_.contains(key_of(earlier, later, order));
}

void RaceList::add_early(CoreId issuer, const Event& event) {
  ++early_.try_emplace(event.site, issuer, event, 0).first->second.count;
}

std::vector<Finding> RaceList::findings(const Symbols& symbols) const {
  std::vector<Finding> findings;
  for (const auto& [key, pair] : pairs_) {
    const Address& buffer = pair.later.buffer;
    const std::string& name = symbols(buffer.owner.chip).buffers.at(buffer.index).name;
    Finding finding{.kind = FindingKind::kRace,
                    .message = fmt::format("two unordered accesses to {} overlap", name),
                    .hint = hint_for(pair.earlier, pair.later),
                    .sites = {site_of(pair.earlier, symbols), site_of(pair.later, symbols)},
                    .count = pair.count};
    if (std::get<KnownOrder>(key) == KnownOrder::kOnlyIfInOrder) {
      finding.severity = Severity::kWarning;
      finding.message =
          fmt::format("accesses to {} are ordered only if remote DMAs finish in order", name);
      finding.hint = "no document promises that order; give each DMA a semaphore of its own";
    } else if (std::get<bool>(key) && symbols(pair.later.issuer.chip).cores_are_alike) {
      finding.severity = Severity::kWarning;
      finding.message = fmt::format("both cores write the same values to {}", name);
      finding.hint = "nothing depends on the core's index, so each core does all of the work";
    }
    findings.push_back(std::move(finding));
  }
  for (const auto& [site, early] : early_) {
    const ChipId target = early.event.semaphore.owner.chip;
    const bool is_signal = early.event.kind == Event::Kind::kSignal;
    const std::string action =
        fmt::format("{} {} on chip {}", is_signal ? "signals" : "starts a remote DMA that signals",
                    symbols(target).semaphore_name(early.event.semaphore.index), target);
    findings.push_back({
        .kind = FindingKind::kRace,
        .message = fmt::format("a remote {} may arrive before its target has entered the kernel",
                               is_signal ? "signal" : "DMA"),
        .hint = "the target must signal this chip's barrier semaphore, and this chip wait for it",
        .sites = {{early.issuer.chip, early.issuer.core, action,
                   symbols(early.issuer.chip).sites.at(site)},
                  {target, 0, "enters the kernel", symbols(target).sites.at(0)}},
        .count = early.count,
    });
  }
  return findings;
}

}  // namespace drypod::checks
