#include "drypod/devices/history/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/messages.h"

namespace drypod::history {
namespace {

using proto::evidence::Timeline;
using Kind = Event::Kind;

constexpr int kEventsBefore = 7;
constexpr int kEventsAfter = 4;
// One wait may have taken the signals of a thousand chips.
constexpr size_t kMostLinksOfEvent = 8;

Timeline::Event::Kind kind_of(const Event& event) {
  if (event.waits()) return Timeline::Event::WAIT;
  if (event.is_access()) return Timeline::Event::ACCESS;
  if (event.kind == Kind::kSignal) return Timeline::Event::SIGNAL;
  return event.kind == Kind::kEnter ? Timeline::Event::OTHER : Timeline::Event::DMA;
}

void set_frame(const Stack& stack, Timeline::Event& out) {
  if (stack.empty()) return;
  out.mutable_frame()->set_file(valid_utf8(stack[0].file));
  out.mutable_frame()->set_line(stack[0].line);
}

class TimelineBuilder {
 public:
  TimelineBuilder(const Finding& finding, std::span<const Mark> marks, const EventGraph& graph,
                  const devices::Symbols& symbols, Timeline& out)
      : finding_(finding), marks_(marks), graph_(graph), symbols_(symbols), out_(out) {}

  void build(std::span<const EventId> also) {
    for (const Mark& mark : marks_) show_around(mark);
    for (const EventId id : also) show(id);
    // Of a race, the other cores would only distract.
    show_linked(/*adds_lanes=*/finding_.kind != FindingKind::kRace);
    for (const uint32_t stream : lanes_) add_lane(stream);
    add_links();
    assign_rows();
  }

 private:
  bool has_lane(uint32_t stream) const { return std::ranges::count(lanes_, stream) > 0; }

  void show(EventId id) {
    if (!has_lane(id.stream) && lanes_.size() < kMostLanes) lanes_.push_back(id.stream);
    if (has_lane(id.stream)) shown_.insert(id);
  }

  // Loads, stores and the pipeline's copies matter only if they touch what a site does.
  bool matters(const History& history, const Event& event) const {
    if (!event.is_access() && event.kind != Kind::kBlockCopy) return true;
    return std::ranges::any_of(marks_, [&](const Mark& mark) {
      const auto is_same = [&](const Part& part) {
        return part.buffer != kNone && history.buffers[part.buffer].address == mark.buffer->address;
      };
      return mark.buffer != nullptr && (is_same(event.source) || is_same(event.target));
    });
  }

  void show_around(const Mark& mark) {
    const auto [stream, middle] = mark.event;
    const History& history = graph_.history(stream);
    if (mark.is_exact || matters(history, history.events[middle])) show(mark.event);
    for (auto [step, left] : {std::pair(-1, kEventsBefore), std::pair(1, kEventsAfter)}) {
      for (int64_t index = int64_t{middle} + step;
           left > 0 && index >= 0 && index < std::ssize(history.events); index += step) {
        if (!matters(history, history.events[index])) continue;
        show({stream, static_cast<uint32_t>(index)});
        --left;
      }
    }
  }

  void show_linked(bool adds_lanes) {
    for (const EventId id : std::vector(shown_.begin(), shown_.end())) {
      for (const std::span<const EventId> linked : {graph_.causes(id), graph_.effects(id)}) {
        for (const EventId other : linked | std::views::take(kMostLinksOfEvent)) {
          if (adds_lanes || has_lane(other.stream)) show(other);
        }
      }
    }
  }

  Timeline::Event& add_event(Timeline::Event::Kind kind, const std::string& text) {
    Timeline::Event& added = *out_.add_events();
    added.set_lane(out_.lanes_size() - 1);
    added.set_kind(kind);
    added.set_text(valid_utf8(text));
    return added;
  }

  void add_gap(int64_t events) {
    if (events > 0) add_event(Timeline::Event::GAP, fmt::format("{} more", events));
  }

  std::string text_of(EventId id) const {
    const Event& event = graph_.event(id);
    std::string text = graph_.history(id.stream).describe(event);
    if (event.repeats > 1) text += fmt::format(", {} times", event.repeats);
    std::set<uint32_t> unseen;
    for (const EventId cause : graph_.causes(id)) {
      if (!has_lane(cause.stream)) unseen.insert(cause.stream);
    }
    if (unseen.size() == 1) text += ", from " + graph_.history(*unseen.begin()).full_name();
    if (unseen.size() > 1) text += fmt::format(", from {} other cores", unseen.size());
    return text;
  }

  void add_shown(EventId id) {
    const Event& event = graph_.event(id);
    positions_[id] = out_.events_size();
    Timeline::Event& added = add_event(kind_of(event), text_of(id));
    const std::vector<Stack>& sites = symbols_(graph_.history(id.stream).core.chip).sites;
    if (event.site != 0 && event.site < sites.size()) set_frame(sites[event.site], added);
    for (const Mark& mark : marks_) {
      if (mark.is_exact && mark.event == id) added.add_sites(mark.site);
    }
  }

  void add_lane(uint32_t stream) {
    const History& history = graph_.history(stream);
    out_.add_lanes(history.full_name());
    int64_t skipped = 0;
    int64_t next_number = 0;
    for (EventId id{stream, 0}; id.index < history.events.size(); ++id.index) {
      const Event& event = history.events[id.index];
      skipped += event.number - std::exchange(next_number, event.number + 1);
      if (shown_.contains(id)) {
        add_gap(std::exchange(skipped, 0));
        add_shown(id);
      } else if (matters(history, event)) {
        ++skipped;
      }
      for (const Mark& mark : marks_) {
        if (mark.is_exact || mark.event != id) continue;
        const Site& site = finding_.sites[mark.site];
        add_gap(std::exchange(skipped, 0));
        Timeline::Event& added = add_event(
            site.witness.semaphore ? Timeline::Event::WAIT : Timeline::Event::OTHER, site.action);
        set_frame(site.stack, added);
        added.add_sites(mark.site);
      }
    }
    add_gap(skipped);
  }

  void add_links() {
    for (const auto& [id, position] : positions_) {
      for (const EventId cause : graph_.causes(id)) {
        const auto from = positions_.find(cause);
        if (from == positions_.end()) continue;
        Timeline::Link& link = *out_.add_links();
        link.set_from(from->second);
        link.set_to(position);
      }
    }
  }

  // Pushes events down until each lies below what it follows. The clocks of two machines may
  // disagree, and so make a cycle of links, which the limit on the rounds cuts short.
  void assign_rows() {
    auto& events = *out_.mutable_events();
    bool has_moved = true;
    const auto put_below = [&](int upper, int lower) {
      if (events[lower].row() > events[upper].row()) return;
      events[lower].set_row(events[upper].row() + 1);
      has_moved = true;
    };
    for (int round = 0; round <= out_.links_size() && std::exchange(has_moved, false); ++round) {
      for (const Timeline::Link& link : out_.links())
        put_below(static_cast<int>(link.from()), static_cast<int>(link.to()));
      for (int i = 1; i < events.size(); ++i) {
        if (events[i].lane() == events[i - 1].lane()) put_below(i - 1, i);
      }
    }
  }

  const Finding& finding_;
  std::span<const Mark> marks_;
  const EventGraph& graph_;
  const devices::Symbols& symbols_;
  Timeline& out_;

  std::vector<uint32_t> lanes_;  // streams
  std::set<EventId> shown_;
  std::map<EventId, int> positions_;  // in the timeline's events
};

}  // namespace

void lay_out_timeline(const Finding& finding, std::span<const Mark> marks,
                      std::span<const EventId> also, const EventGraph& graph,
                      const devices::Symbols& symbols, Timeline& out) {
  TimelineBuilder(finding, marks, graph, symbols, out).build(also);
}

}  // namespace drypod::history
