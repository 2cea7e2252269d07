#include "drypod/devices/history/event_graph.h"

#include <algorithm>
#include <set>
#include <utility>

namespace drypod::history {

EventGraph::EventGraph(std::span<const std::string> histories) {
  histories_.reserve(histories.size());
  for (const std::string& bytes : histories) histories_.push_back(History::parse(bytes));
  std::ranges::sort(histories_, {}, &History::core);
  for (uint32_t stream = 0; stream < histories_.size(); ++stream) gather(stream);
  for (auto& [semaphore, flow] : flows_) {
    order_supplies(flow);
    for (const auto& [stream, waits] : flow.waits) link(flow, waits);
  }
}

std::optional<uint32_t> EventGraph::stream_of(CoreId core) const {
  const auto found = std::ranges::lower_bound(histories_, core, {}, &History::core);
  if (found == histories_.end() || found->core != core) return std::nullopt;
  return found - histories_.begin();
}

std::vector<uint32_t> EventGraph::signallers(Address semaphore) const {
  std::set<uint32_t> streams;
  if (const auto flow = flows_.find(semaphore); flow != flows_.end()) {
    for (const Entry& supply : flow->second.supplies) streams.insert(supply.id.stream);
  }
  return {streams.begin(), streams.end()};
}

std::optional<EventId> EventGraph::last_known(EventId event, uint32_t stream) const {
  std::vector<uint32_t> known(histories_.size());  // how many events of each stream
  for (std::vector<EventId> pending{event}; !pending.empty();) {
    const EventId last = pending.back();
    pending.pop_back();
    for (uint32_t& next = known[last.stream]; next <= last.index; ++next) {
      const std::span<const EventId> earlier = causes({last.stream, next});
      pending.insert(pending.end(), earlier.begin(), earlier.end());
    }
  }
  if (known[stream] == 0) return std::nullopt;
  return EventId{stream, known[stream] - 1};
}

std::span<const EventId> EventGraph::lookup(const Links& links, EventId id) {
  const auto found = links.find(id);
  return found != links.end() ? found->second : std::span<const EventId>();
}

void EventGraph::gather(uint32_t stream) {
  const History& own = histories_[stream];
  for (const History::Semaphore& semaphore : own.semaphores) {
    if (semaphore.initial != 0) flows_[semaphore.address].initial = semaphore.initial;
  }
  for (uint32_t index = 0; index < own.events.size(); ++index) {
    const Event& each = own.events[index];
    for (const Change& change : {each.arrival, each.departure}) {
      if (change.semaphore == kNone) continue;
      Flow& flow = flows_[own.semaphores[change.semaphore].address];
      (each.waits() ? flow.waits[stream] : flow.supplies).push_back({{stream, index}, change});
    }
  }
}

// Each stream's own total also counts the events that it has dropped.
void EventGraph::order_supplies(Flow& flow) const {
  std::ranges::stable_sort(flow.supplies, {},
                           [&](const Entry& entry) { return event(entry.id).time; });
  std::map<uint32_t, int64_t> counted;  // by stream
  int64_t total = flow.initial;
  for (auto& [id, change] : flow.supplies) {
    total += change.before - std::exchange(counted[id.stream], change.before + change.amount);
    change.before = std::exchange(total, total + change.amount);
  }
}

void EventGraph::link(const Flow& flow, std::span<const Entry> waits) {
  const uint32_t waiter = waits.front().id.stream;
  const bool has_no_order =
      histories_[waiter].core.kind != CoreKind::kSparseVector &&
      std::ranges::all_of(flow.supplies, [&](const Entry& supply) {
        const Event& each = event(supply.id);
        return supply.id.stream == waiter && each.kind == Event::Kind::kDma && each.is_remote == 0;
      });
  const auto end_of = [](const Entry& entry) { return entry.change.before + entry.change.amount; };

  auto next = flow.supplies.begin();
  int64_t taken = 0;  // when all that had been started was last waited for
  for (const Entry& wait : waits) {
    const int64_t need = end_of(wait);
    if (has_no_order) {
      const auto later =
          std::ranges::upper_bound(next, flow.supplies.end(), wait.id, {}, &Entry::id);
      if (later != next && end_of(*std::prev(later)) > need) continue;
    } else {
      taken = wait.change.before;
    }
    for (; next != flow.supplies.end(); ++next) {
      // A signal counts from its first unit, and a DMA from its last.
      const bool is_dma = event(next->id).kind == Event::Kind::kDma;
      if ((is_dma ? end_of(*next) : next->change.before + 1) > need) break;
      if (end_of(*next) <= taken || next->change.amount <= 0) continue;
      causes_[wait.id].push_back(next->id);
      effects_[next->id].push_back(wait.id);
    }
    taken = need;
  }
}

}  // namespace drypod::history
