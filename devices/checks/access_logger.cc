#include "drypod/devices/checks/access_logger.h"

#include <algorithm>
#include <utility>

namespace drypod::checks {
namespace {

constexpr size_t kKeysPerSite = 4;

size_t site_key(const Access& access) {
  return kKeysPerSite * access.site + (access.writes ? 1 : 0) +
         (access.actor == Actor::kPipeline ? 2 : 0);
}

bool coalesce(Access& logged, const Access& access) {
  return logged.begin == access.begin && logged.end == access.end && !logged.is_signalled &&
         logged.buffer == access.buffer && site_key(logged) == site_key(access) &&
         absorb(logged.region, access.region);
}

// Whether a transfer writes the very region that it reads. Only its write is then logged, so that
// it does not race with itself.
bool is_rewritten(const Access& read, std::span<const Access> transfer) {
  return !read.writes && std::ranges::any_of(transfer, [&](const Access& other) {
    return other.writes && other.buffer == read.buffer && other.region == read.region;
  });
}

}  // namespace

AccessLogger::AccessLogger(const DebugInfo& kernel, CoreId core, Sharing sharing)
    : kernel_(kernel),
      semaphores_(kernel.semaphore_count() + 1),
      in_flight_(kernel.buffers.size()),
      log_{.core = core},
      latest_by_site_(kKeysPerSite * kernel.sites.size()) {
  for (const BufferInfo& buffer : kernel.buffers) {
    const bool has_subcores = core.kind != CoreKind::kMain;
    const bool is_common =
        !buffer.is_on_core() || (has_subcores && buffer.scope == devices::MemoryScope::kCore);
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

void AccessLogger::carry(int32_t semaphore, int32_t /*key*/, int64_t count) {
  if (count == 0) return;
  semaphores_[semaphore].outstanding = count;
  log_.carried.push_back({semaphore, count});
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
  for_each_plane(log_.core, ref, writes, Actor::kCore, site,
                 [&](const Access& plane) { add_access(plane); });
}

void AccessLogger::transfer(const devices::Dma& dma) {
  const Actor actor = dma.departure ? Actor::kRemoteDma : Actor::kLocalDma;
  const auto add = [&](const Access& plane) { planes_.push_back(plane); };
  planes_.clear();
  for_each_plane(dma.source.core, dma.source.ref, false, actor, dma.site, add);
  for_each_plane(dma.destination.core, dma.destination.ref, true, actor, dma.site, add);
  add_transfer(planes_, dma.site, dma.arrival, dma.departure);
}

void AccessLogger::copy_block(const BlockCopy& copy) {
  if (copy.is_discarded) return;
  const auto add = [&](const Access& plane) { add_access(plane); };
  for_each_plane(log_.core, copy.is_fetch ? copy.array : copy.window, false, Actor::kPipeline,
                 copy.site, add);
  if (!copy.is_fetch) {
    // The write stays in flight, since the next fetch may overtake it.
    for_each_plane(log_.core, copy.array, true, Actor::kPipeline, copy.site,
                   [&](const Access& plane) { start_private(plane, pipeline_semaphore()); });
  } else if (copy.is_first) {
    // Later blocks go to the hardware's other buffer, which is not emulated.
    for_each_plane(log_.core, copy.window, true, Actor::kPipeline, copy.site, add);
  }
}

void AccessLogger::pipeline(PipelineStage /*stage*/) { finish_private(pipeline_semaphore()); }

void AccessLogger::add_access(Access access) {
  access.issuer = log_.core;
  access.begin = access.end = epoch();
  check_in_flight(access);
  log_access(access);
}

void AccessLogger::add_transfer(std::span<const Access> accesses, uint32_t site, Completion arrival,
                                std::optional<Completion> departure) {
  if (!departure && is_private(arrival.semaphore)) {
    semaphores_[arrival.semaphore.index].outstanding += arrival.amount;
    for (const Access& access : accesses) {
      if (!is_rewritten(access, accesses)) start_private(access, arrival.semaphore.index);
    }
    return;
  }
  log_.events.push_back(
      {Event::Kind::kArrival, departure.has_value(), site, arrival.semaphore, arrival.amount});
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
  if (departure) {
    log_.events.push_back(
        {Event::Kind::kDeparture, true, site, departure->semaphore, departure->amount});
  }
}

void AccessLogger::signal(Address semaphore, int64_t amount, uint32_t site) {
  if (is_private(semaphore)) {
    semaphores_[semaphore.index].outstanding += amount;
  } else {
    log_.events.push_back({Event::Kind::kSignal, false, site, semaphore, amount});
  }
}

void AccessLogger::wait(const Wait& wait) {
  Semaphore& state = semaphores_[wait.semaphore];
  if (!state.shared) {
    // Parts of different transfers add up, so a wait proves either all of them or none.
    if (wait.amount == state.outstanding) finish_private(wait.semaphore);
    state.outstanding -= wait.taken.value_or(0);
  } else if (wait.taken || wait.amount > state.last_seen) {
    log_.events.push_back({wait.taken ? Event::Kind::kWait : Event::Kind::kRead,
                           false,
                           wait.site,
                           {log_.core, wait.semaphore},
                           wait.amount});
    state.last_seen =
        wait.taken ? std::max<int64_t>(0, state.last_seen - *wait.taken) : wait.amount;
  }
}

void AccessLogger::finish(Outcome& outcome, std::string& /*trace*/) {
  for (Finding& race : races_.findings([&](ChipId) -> const DebugInfo& { return kernel_; })) {
    merge_into(outcome.findings, std::move(race));
  }
  for (const Semaphore& semaphore : semaphores_) {
    for (const Access& access : semaphore.in_flight) log_access(access);
  }
  outcome.logs.push_back(std::move(log_));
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
  check_in_flight(access);

  // A repeat on the same semaphore ends when the first does, so only the first is kept.
  bool is_repeat = false;
  RegionIndex<InFlightId>& index = index_for(access);
  index.visit_near(access.region, [&](InFlightId id) {
    const Access& old = access_of(id);
    is_repeat = id.semaphore == semaphore && site_key(old) == site_key(access) &&
                old.region == access.region;
    return is_repeat ? VisitResult::kStop : VisitResult::kKeep;
  });
  if (is_repeat) return;
  std::vector<Access>& in_flight = semaphores_[semaphore].in_flight;
  index.insert(access.region, {semaphore, static_cast<uint32_t>(in_flight.size())});
  in_flight.push_back(access);
}

void AccessLogger::finish_private(int32_t semaphore) {
  std::vector<Access>& in_flight = semaphores_[semaphore].in_flight;
  for (Access& access : in_flight) {
    index_for(access).visit_near(access.region, [&](InFlightId id) {
      return id.semaphore == semaphore ? VisitResult::kDrop : VisitResult::kKeep;
    });
    access.end = epoch();
    log_access(access);
  }
  in_flight.clear();
}

void AccessLogger::check_in_flight(const Access& access) {
  const auto compare = [&](InFlightId id) {
    const Access& transfer = access_of(id);
    if (overlaps(transfer.region, access.region)) {
      races_.add(transfer, access, RaceList::KnownOrder::kNone);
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
