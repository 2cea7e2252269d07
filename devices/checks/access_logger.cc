#include "drypod/devices/checks/access_logger.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drypod::checks {
namespace {

constexpr size_t kKeysPerSite = 8;
constexpr size_t kMostUnpackedEntries = 256;

size_t site_key(const Access& access) {
  return kKeysPerSite * access.site + (access.writes ? 1 : 0) +
         (access.actor == Actor::kPipeline ? 2 : 0) + (access.may_be_masked ? 4 : 0);
}

bool coalesce(Access& logged, const Access& access) {
  return logged.begin == access.begin && logged.end == access.end && !logged.is_signalled &&
         logged.buffer == access.buffer && site_key(logged) == site_key(access) &&
         logged.actor == access.actor && logged.copy_key == access.copy_key &&
         absorb(logged.region, access.region);
}

// Whether a transfer writes the very region that it reads. Only its write is then logged, so that
// it does not race with itself.
bool is_rewritten(const Access& read, std::span<const Access> transfer) {
  return !read.writes && transfer.back().buffer == read.buffer &&
         std::ranges::any_of(transfer, [&](const Access& other) {
           return other.writes && other.buffer == read.buffer && other.region == read.region;
         });
}

}  // namespace

AccessLogger::AccessLogger(const DebugInfo& kernel, CoreId core, Sharing sharing,
                           CoreProver* prover)
    : kernel_(kernel),
      first_window_semaphore_(kernel.semaphore_count()),
      semaphores_(first_window_semaphore_ + kernel.buffers.size()),
      in_flight_(kernel.buffers.size()),
      copies_(kernel, core),
      log_{.core = core},
      prover_(prover),
      latest_by_site_(kKeysPerSite * kernel.sites.size()) {
  for (const BufferInfo& buffer : kernel.buffers) {
    const bool is_common = !buffer.is_on_core() || buffer.is_shared_vmem();
    const bool reachable = buffer.exposed || (sharing.other_cores && is_common);
    if (sharing.other_kernels || (buffer.written && reachable)) {
      watch_.push_back(Watch::kShared);
    } else {
      watch_.push_back(buffer.written && buffer.moved ? Watch::kLocal : Watch::kNone);
    }
  }
  for (const SemaphoreInfo& array : kernel.semaphores) {
    for (int64_t i = 0; i < array.shape.product(); ++i) {
      semaphores_[array.first + i].shared = array.shared || sharing.other_kernels;
    }
  }
}

void AccessLogger::carry(int32_t semaphore, int32_t key, int64_t count) {
  semaphores_[semaphore].outstanding = count;
  log_.carried.push_back({semaphore, count, key});
  if (prover_ != nullptr && count != 0) prover_->give_up();
}

template <typename Visit>
void AccessLogger::for_each_plane(CoreId core, const memory::Ref& ref, bool writes, Actor actor,
                                  uint32_t site, const Visit& visit) const {
  if (!watches(ref.buffer)) return;
  const Address buffer{kernel_.buffers[ref.buffer].owner_for(core), ref.buffer};
  for (int i = 0; i < plane_count(ref); ++i) {
    visit(Access{buffer, plane_of(ref, i).region(), writes, actor, site});
  }
}

void AccessLogger::access(const memory::Ref& ref, bool writes, uint32_t site) {
  for_each_plane(log_.core, ref, writes, Actor::kCore, site, [&](Access plane) {
    plane.may_be_masked = ref.assumed.may_be_masked;
    add_access(plane);
  });
}

void AccessLogger::use(const memory::Ref& ref, uint32_t site) {
  for_each_plane(log_.core, ref, false, Actor::kCore, site, [&](Access plane) {
    plane.issuer = log_.core;
    plane.begin = plane.end = epoch();
    log_access(plane);
  });
}

void AccessLogger::fetch_and_add(CoreId owner, const memory::Ref& ref, uint32_t site) {
  for_each_plane(owner, ref, true, Actor::kCore, site, [&](Access plane) {
    plane.is_atomic = true;
    plane.issuer = log_.core;
    plane.begin = plane.end = epoch();
    if (owner == log_.core) check_in_flight(plane);
    log_access(plane);
  });
}

void AccessLogger::transfer(const devices::Dma& dma) {
  const Actor actor = dma.is_remote() ? Actor::kRemoteDma : Actor::kLocalDma;
  const auto add = [&](CoreId core, const memory::Ref& ref, bool writes) {
    for_each_plane(core, ref, writes, actor, dma.site,
                   [&](const Access& plane) { planes_.push_back(plane); });
  };
  planes_.clear();
  if (watches(dma.source.ref.buffer)) {
    dma.for_each_part(false, [&](const memory::Ref& part) { add(dma.source.core, part, false); });
  }
  if (dma.indirection && dma.indirection->offsets) add(log_.core, *dma.indirection->offsets, false);
  if (const int32_t target = dma.destination.ref.buffer; watches(target)) {
    const size_t reads = planes_.size();
    dma.for_each_part(true,
                      [&](const memory::Ref& part) { add(dma.destination.core, part, true); });
    const std::span writes = std::span(planes_).subspan(reads);
    if (dma.indirection) {
      for (Access& write : writes) {
        write.is_atomic = dma.indirection->adds;
        copies_.add_write(target, write.region);
      }
    } else {
      copies_.add_transfer(dma, writes, watch_[target] == Watch::kLocal);
    }
  }
  add_transfer(planes_, dma.site, dma.arrival, dma.departure, dma.is_push);
}

void AccessLogger::copy_block(const BlockCopy& copy) {
  if (copy.is_discarded) return;
  const auto start = [&](const Access& plane) {
    if (plane.writes) copies_.add_write(plane.buffer.index, plane.region);
    start_private(plane, semaphore_of_window(copy.window.buffer));
  };
  for_each_plane(log_.core, copy.array, !copy.is_fetch, Actor::kPipeline, copy.site, start);
  for_each_plane(log_.core, copy.window, copy.is_fetch, Actor::kPipeline, copy.site, start);
}

void AccessLogger::borrow(int32_t semaphore, int64_t amount, uint32_t site) {
  log_event({Event::Kind::kLoan, false, site, {log_.core, semaphore}, amount});
}

void AccessLogger::release_buffer(int32_t buffer, uint32_t site) {
  const BufferInfo& info = kernel_.buffers[buffer];
  if (!watches(buffer)) return;
  const Access release{{info.owner_for(log_.core), buffer},
                       {.offset = 0, .run = info.bytes()},
                       true,
                       Actor::kRelease,
                       site,
                       log_.core,
                       epoch(),
                       epoch()};
  const auto note = [&](InFlightId id) {
    const auto [entry, is_new] = overstays_.try_emplace({site, access_of(id).site});
    if (is_new) {
      const Symbols symbols = [&](ChipId) -> const DebugInfo& { return kernel_; };
      entry->second = {id.semaphore, describe_overstay(access_of(id), release, symbols)};
    }
    return VisitResult::kKeep;
  };
  in_flight_[buffer].reads.visit_near(release.region, note);
  in_flight_[buffer].writes.visit_near(release.region, note);
  copies_.add_write(buffer, release.region);
  log_access(release);
}

void AccessLogger::release_semaphores(int32_t array, uint32_t site) {
  const SemaphoreInfo& info = kernel_.semaphores[array];
  for (int32_t semaphore = info.first; semaphore < info.first + info.shape.product(); ++semaphore) {
    const Semaphore& state = semaphores_[semaphore];
    const std::pair key(site, static_cast<uint32_t>(kernel_.sites.size() + array));
    if (state.shared || state.outstanding == 0 || overstays_.contains(key)) continue;
    const std::string name = kernel_.semaphore_name(semaphore);
    Finding leak{
        .kind = FindingKind::kSemaphoreLeak,
        .severity = kernel_.allows_leaks ? Severity::kWarning : Severity::kError,
        .message = fmt::format("{} still holds {} when its scope ends", name,
                               kernel_.semaphore_amount(semaphore, state.outstanding)),
        .hint = "wait inside the scope, or allocate the semaphore outside the loop or grid",
        .sites = {site_on(log_.core, "gives up " + name, kernel_.sites[site])}};
    if (!state.in_flight.empty()) {
      leak.sites.push_back(site_on(log_.core, "starts a DMA on " + name,
                                   kernel_.sites[state.in_flight.front().site]));
    }
    overstays_[key] = {semaphore, std::move(leak)};
  }
}

void AccessLogger::add_access(Access access) {
  access.issuer = log_.core;
  access.begin = access.end = epoch();
  if (access.writes) copies_.add_write(access.buffer.index, access.region);
  check_in_flight(access);
  log_access(access);
}

void AccessLogger::add_transfer(std::span<const Access> accesses, uint32_t site, Completion arrival,
                                std::optional<Completion> departure, bool is_push) {
  if (!departure && is_private(arrival.semaphore)) {
    Semaphore& state = semaphores_[arrival.semaphore.index];
    state.outstanding += arrival.amount;
    for (const Access& access : accesses) {
      if (!is_rewritten(access, accesses)) start_private(access, arrival.semaphore.index);
    }
    if (counts_in_order())
      state.streams.emplace_back(state.started += arrival.amount, state.in_flight.size());
    return;
  }
  const bool is_remote = departure && !is_push;
  end_epoch();
  ++events_;
  log_.events.push_back(
      {Event::Kind::kArrival, is_remote, site, arrival.semaphore, arrival.amount});
  for (const Access& access : accesses) {
    if (access.region.empty() || is_rewritten(access, accesses)) continue;
    if (!access.writes && access.buffer.owner == log_.core && !watches(access.buffer.index)) {
      continue;
    }
    Access& logged = log_.accesses.emplace_back(access);
    logged.issuer = log_.core;
    logged.begin = epoch();
    logged.end = kNoEpoch;
    logged.is_signalled = true;
  }
  if (prover_ != nullptr) {
    prover_->add_transfer(arrival, departure, std::span(log_.accesses).subspan(final_accesses_));
  }
  final_accesses_ = log_.accesses.size();
  if (departure) {
    ++events_;
    log_.events.push_back(
        {Event::Kind::kDeparture, is_remote, site, departure->semaphore, departure->amount});
  }
}

void AccessLogger::signal(Address semaphore, int64_t amount, uint32_t site) {
  if (is_private(semaphore)) {
    semaphores_[semaphore.index].outstanding += amount;
  } else {
    log_event({Event::Kind::kSignal, false, site, semaphore, amount});
  }
}

void AccessLogger::wait(const Wait& wait) {
  Semaphore& state = semaphores_[wait.semaphore];
  if (!state.shared) {
    // Parts of different transfers add up, so a wait proves either all of them or none.
    if (wait.amount == state.outstanding) {
      finish_private(wait.semaphore);
    } else if (!state.streams.empty()) {
      const auto open =
          std::ranges::upper_bound(state.streams, state.started - state.outstanding + wait.amount,
                                   {}, &std::pair<int64_t, size_t>::first);
      if (open != state.streams.begin()) finish_oldest(wait.semaphore, std::prev(open)->second);
    }
    state.outstanding -= wait.taken.value_or(0);
  } else if (wait.taken || wait.amount > state.last_seen) {
    log_event({wait.taken ? Event::Kind::kWait : Event::Kind::kRead,
               false,
               wait.site,
               {log_.core, wait.semaphore},
               wait.amount});
    state.last_seen =
        wait.taken ? std::max<int64_t>(0, state.last_seen - *wait.taken) : wait.amount;
  }
}

void AccessLogger::finish(Outcome& outcome, std::string& /*trace*/) {
  const Symbols symbols = [&](ChipId) -> const DebugInfo& { return kernel_; };
  for (Finding& race : races_.findings(symbols)) merge_into(outcome.findings, std::move(race));
  for (Finding& race : racy_reads_.findings(symbols))
    merge_into(outcome.racy_reads, std::move(race));
  for (auto& [key, overstay] : overstays_) {
    if (semaphores_[overstay.semaphore].outstanding != 0) continue;
    merge_into(outcome.findings, std::move(overstay.finding));
  }
  for (const Semaphore& semaphore : semaphores_) {
    for (const Access& access : std::span(semaphore.in_flight).subspan(semaphore.finished))
      log_access(access);
    // What an unfinished transfer has read is followed no further.
    for (const uint32_t site : semaphore.racy_sites) {
      outcome.used_racy_reads.push_back({.stack = kernel_.sites[site]});
    }
  }
  end_epoch();
  if (prover_ != nullptr) prover_->finish(log_);
  if (packer_) {
    packer_->pack(log_);
    packer_->finish(log_);
    log_.events.shrink_to_fit();
    log_.accesses.shrink_to_fit();
  }
  outcome.logs.push_back(std::move(log_));
}

void AccessLogger::end_epoch() {
  if (prover_ == nullptr) return;
  prover_->add_accesses(std::span(log_.accesses).subspan(final_accesses_));
  if (log_.events.size() + log_.accesses.size() >= kMostUnpackedEntries) {
    if (!packer_) packer_ = std::make_unique<LogPacker>();
    packer_->pack(log_);
    latest_by_region_.clear();
  }
  final_accesses_ = log_.accesses.size();
}

void AccessLogger::log_event(const Event& event) {
  end_epoch();
  ++events_;
  log_.events.push_back(event);
  if (prover_ != nullptr) prover_->add_event(event);
}

bool AccessLogger::is_private(const Address& semaphore) const {
  return semaphore.owner == log_.core && !semaphores_[semaphore.index].shared;
}

RegionIndex<AccessLogger::InFlightId>& AccessLogger::index_for(const Access& access) {
  InFlight& buffer = in_flight_[access.buffer.index];
  return access.writes ? buffer.writes : buffer.reads;
}

void AccessLogger::start_private(Access access, int32_t semaphore) {
  if (access.region.empty() || !watches(access.buffer.index)) return;
  access.issuer = log_.core;
  access.begin = epoch();
  access.end = kNoEpoch;
  check_in_flight(access, semaphore);

  // A repeat on the same semaphore ends when the first does, so only the first is kept.
  bool is_repeat = false;
  RegionIndex<InFlightId>& index = index_for(access);
  index.visit_near(access.region, [&](InFlightId id) {
    const Access& old = access_of(id);
    is_repeat = id.semaphore == semaphore && site_key(old) == site_key(access) &&
                old.region == access.region && old.copy_key == access.copy_key;
    return is_repeat ? VisitResult::kStop : VisitResult::kKeep;
  });
  if (is_repeat && !counts_in_order()) return;
  std::vector<Access>& in_flight = semaphores_[semaphore].in_flight;
  index.insert(access.region, {semaphore, static_cast<uint32_t>(in_flight.size())});
  in_flight.push_back(access);
}

void AccessLogger::finish_private(int32_t semaphore) {
  Semaphore& state = semaphores_[semaphore];
  std::vector<uint32_t>& racy_sites = state.racy_sites;
  if (const int32_t window = semaphore - first_window_semaphore_;
      window >= 0 && !racy_sites.empty()) {
    racy_bytes_.push_back(
        {window, {.offset = 0, .run = kernel_.buffers[window].bytes()}, racy_sites[0]});
    racy_sites.clear();
  }
  finish_oldest(semaphore, state.in_flight.size());
  state.in_flight.clear();
  state.streams.clear();
  state.finished = 0;
  racy_sites.clear();
}

void AccessLogger::finish_oldest(int32_t semaphore, size_t end) {
  Semaphore& state = semaphores_[semaphore];
  for (; state.finished < end; ++state.finished) {
    Access& access = state.in_flight[state.finished];
    if (access.writes && std::ranges::count(state.racy_sites, access.site) > 0) {
      racy_bytes_.push_back({access.buffer.index, access.region, access.site});
    }
    index_for(access).visit_near(access.region, [&](InFlightId id) {
      return id.semaphore == semaphore && id.position < end ? VisitResult::kDrop
                                                            : VisitResult::kKeep;
    });
    access.end = epoch();
    log_access(access);
  }
}

// Whether the values that a racing read gives can be followed. If so, it arranges that for a
// transfer. A write-back's cannot, and they are an output's in any case.
bool AccessLogger::follows_read(const Access& read, std::optional<int32_t> semaphore) {
  if (!semaphore) return true;
  if (read.actor == Actor::kPipeline && kernel_.buffers[read.buffer.index].is_on_core())
    return false;
  std::vector<uint32_t>& sites = semaphores_[*semaphore].racy_sites;
  if (std::ranges::count(sites, read.site) == 0) sites.push_back(read.site);
  return true;
}

void AccessLogger::add_race(InFlightId earlier, const Access& later,
                            std::optional<int32_t> semaphore) {
  using enum RaceList::Mitigation;
  const Access& transfer = access_of(earlier);
  if (transfer.writes && later.writes) {
    return races_.add(transfer, later, write_same_bytes(transfer, later) ? kSameBytes : kNone);
  }
  const Access& write = transfer.writes ? transfer : later;
  const Access& read = transfer.writes ? later : transfer;
  if (copies_.is_refill(write)) return races_.add(transfer, later, kSameBytes);
  if (!follows_read(read, transfer.writes ? semaphore : earlier.semaphore)) {
    return races_.add(transfer, later, kNone);
  }
  if (read.actor == Actor::kCore)
    racy_bytes_.push_back({write.buffer.index, write.region, read.site});
  racy_reads_.add(write, read, kNone);
}

void AccessLogger::check_in_flight(const Access& access, std::optional<int32_t> semaphore) {
  // One warning of equal bytes is enough; n equal copies would draw one for each pair.
  bool is_warned = false;
  const auto compare = [&](InFlightId id) {
    const Access& transfer = access_of(id);
    if (commute(transfer, access) || !overlaps(transfer.region, access.region))
      return VisitResult::kKeep;
    if (!write_same_bytes(transfer, access) || !std::exchange(is_warned, true)) {
      add_race(id, access, semaphore);
    }
    return VisitResult::kKeep;
  };
  InFlight& buffer = in_flight_[access.buffer.index];
  buffer.writes.visit_near(access.region, compare);
  if (access.writes) buffer.reads.visit_near(access.region, compare);
}

void AccessLogger::log_access(const Access& access) {
  if (watch_[access.buffer.index] != Watch::kShared || access.region.empty()) return;
  std::vector<Access>& logged = log_.accesses;
  uint32_t& latest = latest_by_site_[site_key(access)];
  if (latest < logged.size() && coalesce(logged[latest], access)) return;

  const uint64_t hash = access.region.offset * uint64_t{0x9E3779B97F4A7C15} + site_key(access);
  const auto [entry, is_new] = latest_by_region_.try_emplace(hash);
  if (is_new || !coalesce(logged[entry->second], access)) {
    entry->second = static_cast<uint32_t>(logged.size());
    logged.push_back(access);
  }
  latest = entry->second;
}

}  // namespace drypod::checks
