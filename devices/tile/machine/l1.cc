#include "drypod/devices/tile/machine/l1.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

namespace drypod::tile {
namespace {

constexpr size_t kMostUnseen = 64;

std::atomic_ref<uint32_t> word_at(std::span<std::byte> bytes, uint32_t address) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(bytes.data() + (address & ~3U)));
}

// What a wait knows once it has seen the signal.
VectorClock once_seen(VectorClock clock, const Access& signal) {
  clock.join(signal.arrival());
  return clock;
}

}  // namespace

const Allocation* L1::allocation_near(uint64_t address) const {
  const auto next = std::ranges::upper_bound(plan_.allocations, address, {}, &Allocation::begin);
  return next == plan_.allocations.begin() ? nullptr : &*std::prev(next);
}

std::string L1::describe(uint32_t address, bool names_core) const {
  std::string place = fmt::format("L1 address {:#x}", address);
  const Allocation* near = allocation_near(address);
  if (is_semaphore(address)) {
    place = fmt::format("semaphore {}", (address - low().semaphores.begin) / abi::kL1Alignment);
  } else if (near != nullptr && address < near->end + guard_bytes()) {
    place = address == near->begin ? near->name
                                   : fmt::format("{} + {}", near->name, address - near->begin);
  }
  return names_core ? fmt::format("{} on core {}", place, name_) : place;
}

void L1::check(uint64_t address, uint64_t bytes, bool writes, ProcessorSite where) const {
  const std::string_view verb = writes ? "writes" : "reads";
  if (address < low().first || address + bytes > bytes_.size()) {
    throw Fault{FindingKind::kOutOfBounds, "an access lies outside L1",
                fmt::format("{} {} bytes at {:#x} on core {}", verb, bytes, address, name_),
                "transfers and tile operations cannot reach a processor's stack or globals"};
  }
  const Allocation* near = allocation_near(address);
  if (near == nullptr || !near->is_bounded || bytes == 0 || address + bytes <= near->end ||
      address >= near->end + guard_bytes()) {
    return;
  }
  // A read is only a warning, since kernels round reads up and ignore the excess.
  findings_.report_always(
      where,
      {near->is_circular ? FindingKind::kCircularBuffer : FindingKind::kOutOfBounds,
       fmt::format("a {} runs past the end of {}", writes ? "write" : "read", near->name),
       fmt::format("{} {} bytes at {}, which holds {}", verb, bytes, describe(address),
                   near->end - near->begin),
       near->is_circular ? "a block never wraps round: the buffer must be a multiple of it" : "",
       writes ? Severity::kError : Severity::kWarning});
}

void L1::record(uint32_t address, uint32_t bytes, const Access& access, const VectorClock& clock) {
  if (address < low().first_shared) return;
  std::vector<ShadowMemory::Conflict> conflicts;
  {
    const std::scoped_lock lock(mutex_);
    shadow_.record(address, address + bytes, access, clock, conflicts);
  }
  for (const ShadowMemory::Conflict& conflict : conflicts) {
    // Some of the kernels that come with ttnn leave out a flush, where the chip needs far longer to
    // reuse the memory than to send it.
    if (conflict.earlier.kind == Access::Kind::kWriteSource && conflict.earlier.is_shipped)
      continue;
    findings_.report_race(conflict.earlier, access, [&] { return describe(conflict.offset); });
  }
}

std::byte* L1::touch(uint64_t address, uint64_t bytes, Access::Kind kind, const Issuer& issuer) {
  const bool writes = Access{.kind = kind}.writes();
  check(address, bytes, writes, issuer.where());
  issuer.report_access(address, bytes, writes);
  if (issuer.tracks_order) record(address, bytes, issuer.access(kind), issuer.clock);
  if (writes) written_.add(address, bytes);
  return bytes_.data() + address;
}

void L1::put(uint32_t address, std::span<const std::byte> data) const {
  constexpr size_t kWord = sizeof(uint32_t);
  written_.add(address, data.size());
  if (data.size() > abi::kL1Alignment || address % kWord != 0 || data.size() % kWord != 0) {
    if (!data.empty()) std::memmove(bytes_.data() + address, data.data(), data.size());
    return;
  }
  for (size_t offset = 0; offset < data.size(); offset += kWord) {
    uint32_t value = 0;
    std::memcpy(&value, data.data() + offset, kWord);
    word_at(bytes_, address + offset).store(value, std::memory_order_release);
  }
}

uint32_t L1::word(uint32_t address) const {
  return word_at(bytes_, address).load(std::memory_order_acquire);
}

void L1::land_flag(uint32_t address, std::span<const std::byte> data, const VectorClock& clock,
                   const Access& access) {
  const VectorClock seen = once_seen(clock, access);
  const std::scoped_lock lock(mutex_);
  put(address, data);
  for (uint32_t offset = 0; offset < data.size(); offset += sizeof(uint32_t)) {
    add_store(address + offset, seen, offset == 0);
    SignalledWord& signal = signal_at(address + offset);
    signal.is_remote = true;
    if (!plan_.runs_firmware || signal.unseen.size() == kMostUnseen) continue;
    signal.unseen.push_back(word(address + offset));
  }
}

void L1::land_increment(uint32_t address, uint32_t amount, const VectorClock* clock,
                        const Access& access) {
  if (clock == nullptr) {
    word_at(bytes_, address) += amount;
    return;
  }
  const VectorClock seen = once_seen(*clock, access);
  const std::scoped_lock lock(mutex_);
  word_at(bytes_, address) += amount;
  SignalledWord& signal = signal_at(address);
  signal.history.add_increment(seen, amount);
  signal.count += amount;
  signal.rising.clear();
  signal.is_remote = true;
}

void L1::announce_store(uint32_t address, const VectorClock& clock, const Access& access,
                        bool is_traced) {
  const VectorClock seen = once_seen(clock, access);
  const std::scoped_lock lock(mutex_);
  add_store(address, seen, is_traced);
  signal_at(address).unseen.clear();
}

L1::SignalledWord& L1::signal_at(uint32_t address) {
  return signals_.try_emplace(address & ~3U, SignalledWord{SignalHistory(home_)}).first->second;
}

void L1::add_store(uint32_t address, const VectorClock& seen, bool is_traced) {
  SignalledWord& signal = signal_at(address);
  signal.history.add_store(seen);
  const uint32_t value = word(address);
  if (!is_traced || (!signal.rising.empty() && value < signal.rising.back())) signal.rising.clear();
  if (!is_traced) return;
  ++signal.count;
  signal.rising.push_back(value);
}

bool L1::is_signalled(uint32_t address) {
  if (is_semaphore(address)) return true;
  const std::scoped_lock lock(mutex_);
  const auto signal = signals_.find(address & ~3U);
  return signal != signals_.end() && signal->second.is_remote;
}

void L1::poll(uint32_t address, Issuer& issuer) {
  const std::scoped_lock lock(mutex_);
  observe(address, issuer, word(address));
}

uint32_t L1::poll_remotely(uint32_t address, VectorClock& clock) {
  const uint32_t value = word(address);
  // Another thread is running the core, and announces the store within its processor's turn.
  for (const uint32_t phase = store_phase_; phase % 2 == 1 && store_phase_ == phase;) {
    std::this_thread::yield();
  }
  const std::scoped_lock lock(mutex_);
  if (const auto entry = signals_.find(address); entry != signals_.end()) {
    entry->second.history.acquire(clock, 0);
  } else if (const Access* write = shadow_.last_write(address)) {
    clock.join(write->arrival());
  }
  return value;
}

bool L1::has_counted_to(uint32_t address, uint32_t value) {
  const std::scoped_lock lock(mutex_);
  const auto entry = signals_.find(address & ~3U);
  return entry != signals_.end() && word(address) >= value &&
         entry->second.history.has_open_increments();
}

bool L1::try_wait(uint32_t address, uint32_t value, bool is_minimum, Issuer& issuer) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (issuer.tracks_order || plan_.runs_firmware) lock.lock();
  const uint32_t now = word(address);
  const bool was_seen = plan_.runs_firmware && take_unseen(address, value);
  const bool holds = is_minimum ? now >= value : now == value;
  if (!holds && !was_seen) return false;
  if (!holds) report_passing_value(address, value, issuer);
  if (issuer.tracks_order) observe(address, issuer, holds ? value : now);
  return true;
}

bool L1::take_unseen(uint32_t address, uint32_t value) {
  const auto entry = signals_.find(address & ~3U);
  if (entry == signals_.end()) return false;
  std::vector<uint32_t>& unseen = entry->second.unseen;
  const auto found = std::ranges::find(unseen, value);
  if (found == unseen.end()) return false;
  unseen.erase(unseen.begin(), found + 1);
  return true;
}

// A processor that is polling sees the value, unless the next write is too quick. The kernels that
// come with ttnn leave it time.
void L1::report_passing_value(uint32_t address, uint32_t value, const Issuer& issuer) const {
  if (issuer.is_shipped) return;
  issuer.report({FindingKind::kRace, "a semaphore can change again before a wait has seen it",
                 fmt::format("waits for {} to be {}", describe(address, false), value),
                 "let the sender wait for an answer, or count up and use noc_semaphore_wait_min"});
}

void L1::observe(uint32_t address, Issuer& issuer, uint32_t awaited) {
  if (const auto entry = signals_.find(address & ~3U); entry != signals_.end()) {
    SignalledWord& signal = entry->second;
    const uint32_t surplus = word(address) - awaited;
    signal.history.acquire(issuer.clock, surplus);
    if (issuer.probes.empty()) return;
    // The trace waits for the first signal that sufficed, since later ones depend on the schedule.
    const auto enough = std::ranges::lower_bound(signal.rising, awaited);
    const int64_t spare =
        enough != signal.rising.end() ? signal.rising.end() - enough - 1 : surplus;
    issuer.probes.report(&devices::Probe::wait,
                         {static_cast<int32_t>(entry->first), signal.count - spare, std::nullopt,
                          issuer.site, "semaphore"});
  } else if (const Access* write = shadow_.last_write(address)) {
    // The word was never signalled: the kernel polls the data of an ordinary write.
    issuer.clock.join(write->arrival());
  }
}

}  // namespace drypod::tile
