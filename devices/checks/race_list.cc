#include "drypod/devices/checks/race_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace drypod::checks {
namespace {

bool is_dma(const Access& access) {
  return access.actor == Actor::kLocalDma || access.actor == Actor::kRemoteDma;
}

Site describe_access(const Access& access, const Symbols& symbols) {
  static constexpr std::array kActors = {"", "pipeline ", "DMA ", "remote DMA "};
  const CoreId owner = access.buffer.owner;
  const DebugInfo& kernel = symbols(owner.chip);
  if (access.actor == Actor::kRelease) {
    return site_on(access.issuer,
                   "gives up the memory of " + kernel.buffers.at(access.buffer.index).name,
                   kernel.sites.at(access.site));
  }
  std::string action = fmt::format("{}{} {}", kActors.at(static_cast<size_t>(access.actor)),
                                   access.is_atomic ? "adds to"
                                   : access.writes  ? "writes"
                                                    : "reads",
                                   kernel.slice_name(access.buffer.index, access.region));
  const BufferInfo& info = kernel.buffers.at(access.buffer.index);
  CoreId own = info.owner_for(access.issuer);
  own.chip = owner.chip;
  if (owner.chip != access.issuer.chip || owner != own)
    action += fmt::format(" on chip {}", owner.chip);
  if (owner != own) {
    action += " " + (info.is_shared_vmem() ? fmt::format("SparseCore {}", int{owner.core})
                                           : describe_core(owner));
  }
  return site_on(access.issuer, action, symbols(access.issuer.chip).sites.at(access.site));
}

// Of an access that its core has made by the time `found_at`.
Site site_of(const Access& access, const Symbols& symbols, int64_t found_at) {
  Site site = describe_access(access, symbols);
  site.witness = {.moment = found_at,
                  .owner = access.buffer.owner,
                  .buffer = access.buffer.index,
                  .region = access.region};
  return site;
}

// Of an access in a log. A transfer's own event starts the epoch in which it begins.
Site site_of(const Access& access, const Symbols& symbols) {
  Site site = site_of(access, symbols, access.begin - (access.is_signalled ? 1 : 0));
  site.witness.when = Witness::When::kInEpoch;
  return site;
}

// For two accesses of one core, of which `a` or `b` is its pipeline's.
std::string hint_for_pipeline(const Access& a, const Access& b, bool is_window) {
  const Access& pipeline = a.actor == Actor::kPipeline ? a : b;
  if (is_window) {
    return pipeline.writes ? "an input's buffer is refilled a step ahead; wait for the DMA in the "
                             "step that starts it, or copy the block to scratch first"
                           : "an output's block is written back when its last step ends; wait for "
                             "the DMA before then";
  }
  if (a.actor == b.actor) {
    return a.writes && b.writes
               ? "the blocks of neighbouring steps overlap, and are written back together"
               : "a block is fetched a step early, and written back a step late; do not read "
                 "through an aliased input what either of the two steps before has written";
  }
  return pipeline.writes ? "a block is still being written back during the next step; keep what "
                           "that step needs in scratch"
                         : "a block is fetched while the step before it runs; pass the array as "
                           "pl.ANY, and copy the block in yourself";
}

std::string hint_for(const Access& a, const Access& b, bool is_on_core) {
  const bool has_pipeline = a.actor == Actor::kPipeline || b.actor == Actor::kPipeline;
  if (a.issuer == b.issuer && has_pipeline) return hint_for_pipeline(a, b, is_on_core);
  if (a.actor == Actor::kPipeline && b.actor == Actor::kPipeline) {
    return "both cores use this block; its grid axis should probably be \"arbitrary\", not "
           "\"parallel\"";
  }
  if (has_pipeline && is_on_core) {
    return "the target's pipeline uses this buffer for another step; send to scratch, or wait "
           "for a signal from the target's own step";
  }
  if (a.issuer == b.issuer) {
    const bool is_overwritten = (is_dma(a) && !a.writes) || (is_dma(b) && !b.writes);
    return std::string(is_overwritten ? "wait for the DMA that fills it before sending it, and for "
                                        "the one that sends it before writing it again"
                                      : "wait for the DMA first") +
           "; if DMAs share a semaphore, none is known to be done until all have been waited for";
  }
  if (a.issuer.chip == b.issuer.chip && a.actor != Actor::kRemoteDma &&
      b.actor != Actor::kRemoteDma) {
    if (a.issuer.kind == CoreKind::kSparseVector && b.issuer.kind == a.issuer.kind) {
      return a.issuer.core == b.issuer.core
                 ? "give each subcore its own part, or put plsc.subcore_barrier() between these "
                   "accesses"
                 : "give each SparseCore its own part; a subcore barrier does not reach the others";
    }
    return "the two cores need a semaphore or a core barrier between these accesses";
  }
  return is_dma(a) && is_dma(b) && a.writes && b.writes
             ? "one sender must learn, through a semaphore, that the other DMA has landed"
             : "the receiver must signal that the buffer is free before the DMA starts, and wait "
               "for the DMA before it uses the buffer";
}

}  // namespace

void mark_masked_away(Finding& race) {
  race.severity = Severity::kWarning;
  race.message += ", but what is read there is not used";
  race.hint = "no order changes this run's result; with other inputs, the values may be used";
}

Finding describe_overstay(const Access& transfer, const Access& release, const Symbols& symbols) {
  const Address& buffer = release.buffer;
  return {
      .kind = FindingKind::kBrokenPromise,
      .message = fmt::format("a DMA may still use {} when its memory is given up",
                             symbols(buffer.owner.chip).buffers.at(buffer.index).name),
      .hint = "wait for the DMA before the scope ends, or another group of the union is written",
      .sites = {site_of(transfer, symbols, Witness::now()),
                site_of(release, symbols, Witness::now())}};
}

RaceList::Key RaceList::key_of(const Access& earlier, const Access& later, Mitigation mitigation) {
  const auto [low, high] = std::minmax(earlier.site, later.site);
  return {low, high, later.buffer.index, mitigation};
}

void RaceList::add(const Access& earlier, const Access& later, Mitigation mitigation) {
  Pair& pair =
      pairs_.try_emplace(key_of(earlier, later, mitigation), earlier, later, 0, 0).first->second;
  if (pair.count++ == 0) pair.found_at = Witness::now();
}

bool RaceList::has(const Access& earlier, const Access& later, Mitigation mitigation) const {
  return pairs_.contains(key_of(earlier, later, mitigation));
}

void RaceList::add_early(CoreId issuer, const Event& event) {
  ++early_.try_emplace(event.site, issuer, event, 0).first->second.count;
}

std::vector<Finding> RaceList::findings(const Symbols& symbols) const {
  std::vector<Finding> findings;
  for (const auto& [key, pair] : pairs_) {
    const Address& buffer = pair.later.buffer;
    const BufferInfo& info = symbols(buffer.owner.chip).buffers.at(buffer.index);
    const std::string& name = info.name;
    if (pair.later.actor == Actor::kRelease) {
      findings.push_back(describe_overstay(pair.earlier, pair.later, symbols));
      continue;
    }
    Key plain = key;
    const Mitigation mitigation = std::exchange(std::get<Mitigation>(plain), Mitigation::kNone);
    if (mitigation == Mitigation::kMaskedAway && pairs_.contains(plain)) continue;
    const auto site = [&, found_at = pair.found_at](const Access& access) {
      return source_ == Source::kCore ? site_of(access, symbols, found_at)
                                      : site_of(access, symbols);
    };
    Finding finding{.kind = FindingKind::kRace,
                    .message = fmt::format("two unordered accesses to {} overlap", name),
                    .hint = hint_for(pair.earlier, pair.later, info.is_on_core()),
                    .sites = {site(pair.earlier), site(pair.later)},
                    .count = pair.count};
    if (mitigation == Mitigation::kOnlyIfInOrder) {
      finding.severity = Severity::kWarning;
      finding.message =
          fmt::format("accesses to {} are ordered only if remote DMAs finish in order", name);
      finding.hint = "no document promises that order; give each DMA a semaphore of its own";
    } else if (mitigation == Mitigation::kMaskedAway) {
      mark_masked_away(finding);
    } else if (mitigation == Mitigation::kSameBytes) {
      finding.severity = Severity::kWarning;
      finding.message =
          fmt::format("unordered DMAs write the same bytes of one source to {}", name);
      finding.hint = "no order changes the result, and one of the copies is enough";
    } else if (mitigation == Mitigation::kSlicedOff) {
      finding.severity = Severity::kWarning;
      finding.message += ", in rows that the caller slices off";
      finding.hint = "no order changes the result, unless the kernel reads those rows";
    } else if (mitigation == Mitigation::kAlike) {
      finding.severity = Severity::kWarning;
      const bool is_main = pair.later.issuer.kind == CoreKind::kMain;
      finding.message = fmt::format("{} write the same values to {}",
                                    is_main ? "both cores" : "several subcores", name);
      finding.hint = is_main
                         ? "nothing depends on the core's index, so each core does all of the work"
                         : "the kernel ignores an axis of its mesh, so they repeat each other's "
                           "work; split it on both axes, or make the mesh smaller";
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
        .sites = {site_on(early.issuer, action, symbols(early.issuer.chip).sites.at(site)),
                  {target, 0, "enters the kernel", symbols(target).sites.at(0)}},
        .count = early.count,
    });
    for (Site& each : findings.back().sites) each.witness = {Witness::When::kFirstAfter, 0};
  }
  return findings;
}

}  // namespace drypod::checks
