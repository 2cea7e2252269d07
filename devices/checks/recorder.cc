#include "devices/checks/recorder.h"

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
    for (const Access& access : accesses) start_private(access, arrival.semaphore.index);
    return;
  }
  log_.events.push_back(
      {Event::Kind::kArrival, departure.has_value(), site, arrival.semaphore, arrival.amount});
  for (Access access : accesses) {
    access.issuer = log_.core;
    access.begin = epoch();
    access.is_signalled = true;
    if (!access.region.empty()) log_.accesses.push_back(access);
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
  for (const std::vector<InFlight>& transfers : in_flight_) {
    for (const InFlight& transfer : transfers) log_access(transfer.access);
  }
  return std::move(log_);
}

bool Recorder::is_private(const Address& semaphore) const {
  return semaphore.owner == log_.core && !semaphores_[semaphore.index].shared;
}

void Recorder::start_private(Access access, int32_t semaphore) {
  access.issuer = log_.core;
  access.begin = epoch();
  check_in_flight(access);

  // A repeat on the same semaphore ends when the first does, so the first stands for both.
  std::vector<InFlight>& transfers = in_flight_[access.buffer.index];
  const auto twin = std::ranges::find_if(transfers, [&](const InFlight& old) {
    return old.semaphore == semaphore && site_key(old.access) == site_key(access) &&
           old.access.region == access.region;
  });
  if (twin != transfers.end()) return;
  transfers.push_back({access, semaphore});
  std::vector<int32_t>& busy = semaphores_[semaphore].busy_buffers;
  if (std::ranges::find(busy, access.buffer.index) == busy.end()) {
    busy.push_back(access.buffer.index);
  }
}

void Recorder::finish_private(int32_t semaphore) {
  for (const int32_t buffer : semaphores_[semaphore].busy_buffers) {
    for (InFlight& transfer : in_flight_[buffer]) {
      if (transfer.semaphore != semaphore) continue;
      transfer.access.end = epoch();
      log_access(transfer.access);
    }
    std::erase_if(in_flight_[buffer], [&](const InFlight& t) { return t.semaphore == semaphore; });
  }
  semaphores_[semaphore].busy_buffers.clear();
}

void Recorder::check_in_flight(const Access& access) {
  for (const InFlight& transfer : in_flight_[access.buffer.index]) {
    if ((access.writes || transfer.access.writes) &&
        overlaps(transfer.access.region, access.region)) {
      races_.add(transfer.access, access, RaceList::Proof::kNone);
    }
  }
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
