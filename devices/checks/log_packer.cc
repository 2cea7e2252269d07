#include "drypod/devices/checks/log_packer.h"

#include <array>
#include <bit>
#include <utility>

namespace drypod::checks {
namespace {

// What stays the same from one turn of a loop to the next is in a record's key.
struct Key {
  uint64_t kind : 3;  // an event's, or an access's actor
  uint64_t is_remote : 1;
  uint64_t writes : 1;
  uint64_t is_signalled : 1;
  uint64_t may_be_masked : 1;
  uint64_t is_atomic : 1;
  uint64_t rank : 4;
  uint64_t site : 52;
};

constexpr size_t kNumbersOfEvent = 3;
constexpr size_t kNumbersOfRun = 7;  // and two for each dimension of a strided access
static_assert(kNumbersOfRun + size_t{2} * kMaxRank <= RecordCoder::kMostNumbers);

uint64_t number(int64_t value) { return static_cast<uint64_t>(value); }

void write(const Event& event, RecordCoder& coder) {
  const Key key{.kind = static_cast<uint64_t>(event.kind),
                .is_remote = event.remote ? 1U : 0U,
                .site = event.site};
  coder.write(std::bit_cast<uint64_t>(key),
              std::array{std::bit_cast<uint64_t>(event.semaphore.owner),
                         number(event.semaphore.index), number(event.amount)});
}

void write(const Access& access, RecordCoder& coder) {
  const Region& region = access.region;
  const Key key{.kind = static_cast<uint64_t>(access.actor),
                .writes = access.writes ? 1U : 0U,
                .is_signalled = access.is_signalled ? 1U : 0U,
                .may_be_masked = access.may_be_masked ? 1U : 0U,
                .is_atomic = access.is_atomic ? 1U : 0U,
                .rank = number(region.counts.size()),
                .site = access.site};
  std::array<uint64_t, RecordCoder::kMostNumbers> numbers{
      std::bit_cast<uint64_t>(access.buffer.owner),
      number(access.buffer.index),
      number(region.offset),
      number(region.run),
      access.begin,
      access.end,
      access.copy_key};
  size_t width = kNumbersOfRun;
  for (int d = 0; d < region.counts.size(); ++d) {
    numbers[width++] = region.counts[d];
    numbers[width++] = region.strides[d];
  }
  coder.write(std::bit_cast<uint64_t>(key), std::span(numbers).first(width));
}

Address address_in(std::span<const uint64_t> numbers) {
  return {std::bit_cast<CoreId>(numbers[0]), static_cast<int32_t>(numbers[1])};
}

bool is_core(CoreId core) { return static_cast<int>(core.kind) < kCoreKinds; }

bool read_events(std::string_view bytes, std::vector<Event>& events) {
  return RecordCoder().read(
      bytes, [](uint64_t /*key*/) { return kNumbersOfEvent; },
      [&](uint64_t bits, std::span<const uint64_t> numbers) {
        const auto key = std::bit_cast<Key>(bits);
        events.push_back({static_cast<Event::Kind>(key.kind), key.is_remote != 0,
                          static_cast<uint32_t>(key.site), address_in(numbers),
                          static_cast<int64_t>(numbers[2])});
        return events.back().kind <= Event::Kind::kLoan && is_core(events.back().semaphore.owner);
      });
}

bool read_accesses(std::string_view bytes, CoreId issuer, std::vector<Access>& accesses) {
  return RecordCoder().read(
      bytes,
      [](uint64_t bits) { return kNumbersOfRun + size_t{2} * std::bit_cast<Key>(bits).rank; },
      [&](uint64_t bits, std::span<const uint64_t> numbers) {
        const auto key = std::bit_cast<Key>(bits);
        if (key.rank > kMaxRank) return false;
        Access& access = accesses.emplace_back(
            Access{.buffer = address_in(numbers),
                   .region = {static_cast<int64_t>(numbers[2]), static_cast<int64_t>(numbers[3])},
                   .writes = key.writes != 0,
                   .actor = static_cast<Actor>(key.kind),
                   .site = static_cast<uint32_t>(key.site),
                   .issuer = issuer,
                   .begin = static_cast<uint32_t>(numbers[4]),
                   .end = static_cast<uint32_t>(numbers[5]),
                   .is_signalled = key.is_signalled != 0,
                   .may_be_masked = key.may_be_masked != 0,
                   .is_atomic = key.is_atomic != 0,
                   .copy_key = numbers[6]});
        for (size_t i = kNumbersOfRun; i < numbers.size(); i += 2) {
          access.region.counts.push_back(static_cast<int64_t>(numbers[i]));
          access.region.strides.push_back(static_cast<int64_t>(numbers[i + 1]));
        }
        return access.actor <= Actor::kRelease && is_core(access.buffer.owner);
      });
}

template <typename Entry>
void prepend(std::vector<Entry> earlier, std::vector<Entry>& entries) {
  earlier.insert(earlier.end(), entries.begin(), entries.end());
  entries = std::move(earlier);
}

}  // namespace

void LogPacker::pack(CoreLog& log) {
  for (const Event& event : log.events) write(event, events_);
  for (const Access& access : log.accesses) write(access, accesses_);
  log.events.clear();
  log.accesses.clear();
}

void LogPacker::finish(CoreLog& log) {
  log.packed_events = events_.finish();
  log.packed_accesses = accesses_.finish();
}

bool unpack(CoreLog& log) {
  std::vector<Event> events;
  std::vector<Access> accesses;
  if (!read_events(std::exchange(log.packed_events, {}), events) ||
      !read_accesses(std::exchange(log.packed_accesses, {}), log.core, accesses)) {
    return false;
  }
  prepend(std::move(events), log.events);
  prepend(std::move(accesses), log.accesses);
  return true;
}

}  // namespace drypod::checks
