#include "drypod/devices/checks/recorder.h"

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

// A transfer onto its own source changes nothing, so its write may stand for its read.
bool is_rewritten(const Access& read, std::span<const Access> transfer) {
  return !read.writes && std::ranges::any_of(transfer, [&](const Access& other) {
    return other.writes && other.buffer == read.buffer && other.region == read.region;
  });
}

}  // namespace

Recorder::Recorder(const DebugInfo& kernel, CoreId core, Company company)
    : semaphores_(kernel.semaphore_count() + 1),
      in_flight_(kernel.buffers.size()),
      log_{.core = core},
      latest_by_site_(kKeysPerSite * kernel.sites.size()) {
  for (const BufferInfo& buffer : kernel.buffers) {
    const bool reachable = buffer.exposed || (company.other_cores && !buffer.per_core);
    if (company.other_kernels || (buffer.written && reachable)) {
      watch_.push_back(Watch::kShared);
    } else {
      watch_.push_back(buffer.written && buffer.moved ? Watch::kLocal : Watch::kNone);
    }
  }
  for (const SemaphoreInfo& array : kernel.semaphores) {
    for (int64_t i = 0; i < array.shape.product(); ++i) {
      semaphores_[array.first + i].shared = array.shared || company.other_kernels;
    }
  }
}

void Recorder::carry(int32_t semaphore, int64_t count) {
  if (count == 0) return;
  semaphores_[semaphore].owed = count;
  log_.carried.push_back({semaphore, count});
}

void Recorder::access(Access access) {
  access.issuer = log_.core;
  access.begin = access.end = epoch();
  check_in_flight(access);
  log_access(access);
}

void Recorder::transfer(std::span<const Access> accesses, uint32_t site, Completion arrival,
                        std::optional<Completion> departure) {
  if (!departure && is_private(arrival.semaphore)) {
    semaphores_[arrival.semaphore.index].owed += arrival.amount;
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

void Recorder::start_pipeline_copy(const Access& access) {
  start_private(access, static_cast<int32_t>(semaphores_.size()) - 1);
}

void Recorder::finish_pipeline_copies() {
  finish_private(static_cast<int32_t>(semaphores_.size()) - 1);
}

void Recorder::signal(Address semaphore, int64_t amount, uint32_t site) {
  if (is_private(semaphore)) {
    semaphores_[semaphore.index].owed += amount;
  } else {
    log_.events.push_back({Event::Kind::kSignal, false, site, semaphore, amount});
  }
}

void Recorder::wait(int32_t semaphore, int64_t amount, uint32_t site) {
  Semaphore& state = semaphores_[semaphore];
  if (state.shared) {
    log_.events.push_back({Event::Kind::kWait, false, site, {log_.core, semaphore}, amount});
    state.last_seen = std::max<int64_t>(0, state.last_seen - amount);
    return;
  }
  // Parts of different transfers add up, so a wait proves either all of them or none.
  state.owed -= amount;
  if (state.owed == 0) finish_private(semaphore);
}

void Recorder::read(int32_t semaphore, int64_t count, uint32_t site) {
  Semaphore& state = semaphores_[semaphore];
  if (!state.shared) {
    if (count == state.owed) finish_private(semaphore);
  } else if (count > state.last_seen) {
    log_.events.push_back({Event::Kind::kRead, false, site, {log_.core, semaphore}, count});
    state.last_seen = count;
  }
}

CoreLog Recorder::take_log() {
  for (const Semaphore& semaphore : semaphores_) {
    for (const Access& access : semaphore.in_flight) log_access(access);
  }
  return std::move(log_);
}

bool Recorder::is_private(const Address& semaphore) const {
  return semaphore.owner == log_.core && !semaphores_[semaphore.index].shared;
}

RegionIndex<Recorder::Ticket>& Recorder::index_for(const Access& access) {
  InFlight& buffer = in_flight_[access.buffer.index];
  return access.writes ? buffer.writes : buffer.reads;
}

void Recorder::start_private(Access access, int32_t semaphore) {
  if (access.region.empty() || !watches(access.buffer.index)) return;
  access.issuer = log_.core;
  access.begin = epoch();
  access.end = kNoEpoch;
  check_in_flight(access);

  // A repeat on the same semaphore ends when the first does, so the first stands for both.
  bool is_repeat = false;
  RegionIndex<Ticket>& index = index_for(access);
  index.visit_near(access.region, [&](Ticket ticket) {
    const Access& old = access_of(ticket);
    is_repeat = ticket.semaphore == semaphore && site_key(old) == site_key(access) &&
                old.region == access.region;
    return is_repeat ? Then::kStop : Then::kKeep;
  });
  if (is_repeat) return;
  std::vector<Access>& in_flight = semaphores_[semaphore].in_flight;
  index.insert(access.region, {semaphore, static_cast<uint32_t>(in_flight.size())});
  in_flight.push_back(access);
}

void Recorder::finish_private(int32_t semaphore) {
  std::vector<Access>& in_flight = semaphores_[semaphore].in_flight;
  for (Access& access : in_flight) {
    index_for(access).visit_near(access.region, [&](Ticket ticket) {
      return ticket.semaphore == semaphore ? Then::kDrop : Then::kKeep;
    });
    access.end = epoch();
    log_access(access);
  }
  in_flight.clear();
}

void Recorder::check_in_flight(const Access& access) {
  const auto compare = [&](Ticket ticket) {
    const Access& transfer = access_of(ticket);
    if (overlaps(transfer.region, access.region)) {
      races_.add(transfer, access, RaceList::Proof::kNone);
    }
    return Then::kKeep;
  };
  InFlight& buffer = in_flight_[access.buffer.index];
  buffer.writes.visit_near(access.region, compare);
  if (access.writes) buffer.reads.visit_near(access.region, compare);
}

void Recorder::log_access(const Access& access) {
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
