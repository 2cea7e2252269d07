#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "drypod/devices/history/history.h"

namespace drypod::history {

// An event of one of a dispatch's streams.
struct EventId {
  uint32_t stream = 0;
  uint32_t index = 0;

  friend auto operator<=>(const EventId&, const EventId&) = default;
};

// The histories of a dispatch, with each signal and DMA linked to the wait that took its count.
//
// Counts are taken in the order in which they came, which is what happened in this run and proves
// nothing about another. A core's local DMAs on one semaphore have no order, so they are all linked
// to the wait that takes the last of them.
class EventGraph {
 public:
  // Throws ClusterError if a history is malformed.
  explicit EventGraph(std::span<const std::string> histories);

  const History& history(uint32_t stream) const { return histories_[stream]; }
  const Event& event(EventId id) const { return histories_[id.stream].events[id.index]; }
  std::optional<uint32_t> stream_of(CoreId core) const;

  // What a wait took, and the waits that took a signal or either end of a DMA.
  std::span<const EventId> causes(EventId wait) const { return lookup(causes_, wait); }
  std::span<const EventId> effects(EventId signal) const { return lookup(effects_, signal); }
  // The streams that have added to a semaphore.
  std::vector<uint32_t> signallers(Address semaphore) const;
  // The last event of `stream` that `event` comes after, through any chain of links.
  std::optional<EventId> last_known(EventId event, uint32_t stream) const;

 private:
  using Links = std::map<EventId, std::vector<EventId>>;

  struct Entry {
    EventId id;
    Change change;
  };
  // In the order of time. `before` of a supply counts that of all streams.
  struct Flow {
    std::vector<Entry> supplies;
    std::map<uint32_t, std::vector<Entry>> waits;  // by stream
    int64_t initial = 0;
  };

  static std::span<const EventId> lookup(const Links& links, EventId id);
  void gather(uint32_t stream);
  void order_supplies(Flow& flow) const;
  void link(const Flow& flow, std::span<const Entry> waits);

  std::vector<History> histories_;  // by core
  std::map<Address, Flow> flows_;
  Links causes_;
  Links effects_;
};

}  // namespace drypod::history
