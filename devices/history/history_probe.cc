#include "drypod/devices/history/history_probe.h"

#include <fmt/format.h>

#include "drypod/devices/interface/inspector.h"

namespace drypod::history {
namespace {

using Kind = Event::Kind;

// About 100 MiB for one host's part of a dispatch.
constexpr int64_t kBudget = 1 << 19;
// What a stream keeps at each end, however little is left.
constexpr size_t kLeastEvents = 64;

}  // namespace

std::function<std::unique_ptr<devices::Probe>(CoreId)> HistoryProbe::factory(bool is_debugged) {
  return [budget = std::make_shared<std::atomic<int64_t>>(kBudget), is_debugged](CoreId /*core*/) {
    return std::make_unique<HistoryProbe>(budget, is_debugged);
  };
}

void HistoryProbe::begin(devices::Inspector& stream) {
  stream_ = &stream;
  history_.core = stream.id();
  history_.name = stream.name();
  add({});
}

void HistoryProbe::carry(int32_t semaphore, int32_t /*key*/, int64_t count) {
  history_.semaphores[index_of(stream_->own_semaphore(semaphore))].initial = count;
}

void HistoryProbe::reach(size_t pc, uint32_t site) {
  if (is_debugged_) visits_.reach(pc, site);
}

void HistoryProbe::access(const memory::Ref& ref, bool writes, uint32_t site) {
  const Part part = part_of(history_.core, ref);
  int64_t& latest =
      accesses_.try_emplace(uint64_t{site} * 2 + (writes ? 1 : 0), kNone).first->second;
  Event* const earlier = !is_debugged_ && latest > last_synchronisation_ ? find(latest) : nullptr;
  if (earlier != nullptr) {
    Part& known = writes ? earlier->target : earlier->source;
    Region region = known.region();
    if (known.buffer == part.buffer && absorb(region, part.region())) {
      known = Part::of(part.buffer, region);
      ++earlier->repeats;
      earlier->last_time = Witness::now();
      last_access_ = latest;
      return;
    }
  }
  Event& event = add({.kind = writes ? Kind::kStore : Kind::kLoad, .site = site});
  (writes ? event.target : event.source) = part;
  latest = last_access_ = event.number;
}

void HistoryProbe::load_undefined() {
  Event* const load = find(last_access_);
  if (load != nullptr && load->kind == Kind::kLoad) load->is_undefined = 1;
}

void HistoryProbe::fetch_and_add(CoreId owner, const memory::Ref& ref, uint32_t site) {
  add({.kind = Kind::kStore, .site = site, .target = part_of(owner, ref)});
}

void HistoryProbe::transfer(const devices::Dma& dma) {
  Event event{.kind = Kind::kDma,
              .is_remote = static_cast<uint8_t>(dma.is_remote()),
              .site = dma.site,
              .source = part_of(dma.source.core, dma.source.ref),
              .target = part_of(dma.destination.core, dma.destination.ref)};
  if (dma.arrival.amount != 0) event.arrival = add_to(dma.arrival.semaphore, dma.arrival.amount);
  if (dma.departure) event.departure = add_to(dma.departure->semaphore, dma.departure->amount);
  add(event);
}

void HistoryProbe::signal(Address semaphore, int64_t amount, uint32_t site) {
  add({.kind = Kind::kSignal, .site = site, .arrival = add_to(semaphore, amount)});
}

void HistoryProbe::wait(const Wait& wait) {
  const int64_t index = index_of(stream_->own_semaphore(wait.semaphore));
  const Change need{index, wait.amount, totals_[index].taken};
  totals_[index].taken += wait.taken.value_or(0);
  if (wait.amount == INT64_MIN) return;  // it takes without waiting

  Event* const last = find(events_ - 1);
  if (!wait.taken && last != nullptr && last->kind == Kind::kPoll && last->site == wait.site &&
      last->arrival.semaphore == index) {
    last->arrival = need;
    last->last_time = Witness::now();
    return;
  }
  add({.kind = wait.taken ? Kind::kWait : Kind::kPoll, .site = wait.site, .arrival = need});
}

void HistoryProbe::copy_block(const BlockCopy& copy) {
  if (copy.is_discarded) return;
  const Part array = part_of(history_.core, copy.array);
  const Part window = part_of(history_.core, copy.window);
  add({.kind = Kind::kBlockCopy,
       .is_fetch = static_cast<uint8_t>(copy.is_fetch),
       .site = copy.site,
       .source = copy.is_fetch ? array : window,
       .target = copy.is_fetch ? window : array});
}

void HistoryProbe::finish(devices::Outcome& outcome, std::string& /*trace*/) {
  history_.events.insert(history_.events.end(), latest_.begin(), latest_.end());
  outcome.histories.push_back(history_.serialize());
}

Part HistoryProbe::part_of(CoreId core, const memory::Ref& ref) {
  const devices::Extent extent = stream_->locate(core, ref);
  const auto [entry, is_new] = buffers_.try_emplace(extent.buffer, history_.buffers.size());
  if (is_new) history_.buffers.push_back({extent.buffer, stream_->describe_buffer(extent.buffer)});
  return Part::of(entry->second, extent.region);
}

int64_t HistoryProbe::index_of(Address semaphore) {
  const auto [entry, is_new] = semaphores_.try_emplace(semaphore, history_.semaphores.size());
  if (!is_new) return entry->second;
  const bool is_own = stream_->own_semaphore(semaphore.index) == semaphore;
  history_.semaphores.push_back({semaphore, stream_->semaphore_name(semaphore),
                                 is_own ? ""
                                        : fmt::format("chip {} {}", semaphore.owner.chip,
                                                      stream_->owner_name(semaphore.owner)),
                                 stream_->counts_bytes(semaphore)});
  totals_.emplace_back();
  return entry->second;
}

Change HistoryProbe::add_to(Address semaphore, int64_t amount) {
  const int64_t index = index_of(semaphore);
  return {index, amount, std::exchange(totals_[index].added, totals_[index].added + amount)};
}

Event& HistoryProbe::add(Event event) {
  event.epoch = stream_->epoch();
  event.number = events_++;
  event.visit = visits_.at(event.site);
  event.time = event.last_time = Witness::now();
  if (!event.is_access()) last_synchronisation_ = event.number;

  std::vector<Event>& first = history_.events;
  if (latest_.empty() &&
      (budget_->fetch_sub(1, std::memory_order_relaxed) > 0 || first.size() < kLeastEvents)) {
    return first.emplace_back(event);
  }
  if (latest_.size() == kLeastEvents) latest_.pop_front();
  return latest_.emplace_back(event);
}

Event* HistoryProbe::find(int64_t number) {
  if (number >= 0 && number < std::ssize(history_.events)) return &history_.events[number];
  if (latest_.empty() || number < latest_.front().number) return nullptr;
  return &latest_[number - latest_.front().number];
}

}  // namespace drypod::history
