#include "drypod/devices/history/marks.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace drypod::history {
namespace {

using When = Witness::When;

// The end of the event that has what the witness touched, or null.
const Part* part_with(const Witness& witness, const Event& event, const History& history) {
  for (const Part* const part : {&event.target, &event.source}) {
    if (part->buffer != kNone &&
        history.buffers[part->buffer].address == Address{witness.owner, *witness.buffer} &&
        overlaps(part->region(), witness.region)) {
      return part;
    }
  }
  return nullptr;
}

// All of a pipeline's copies may share one line, so a site means only those of the ref it names.
bool is_copy_of_another_ref(const Site& site, const Event& event, const History& history) {
  const auto is_named = [&](const Part& part) {
    if (part.buffer == kNone) return false;
    const std::string action = site.action + ' ';
    const std::string name = ' ' + history.buffers[part.buffer].info.name;
    return action.find(name + ' ') != std::string::npos ||
           action.find(name + '[') != std::string::npos;
  };
  return event.kind == Event::Kind::kBlockCopy && !is_named(event.source) &&
         !is_named(event.target);
}

// The events that the site could be, in order. A DMA's start and its wait often share a line.
std::vector<uint32_t> candidates_for(const Site& site, const History& history,
                                     const std::vector<Stack>& stacks) {
  std::vector<bool> is_here;
  is_here.reserve(stacks.size());
  for (const Stack& stack : stacks) is_here.push_back(stack == site.stack);
  const bool waits = site.action.find("waits ") != std::string::npos;
  const bool enters = site.action.starts_with("enters ");

  std::vector<uint32_t> candidates;
  for (uint32_t index = 0; index < history.events.size(); ++index) {
    const Event& event = history.events[index];
    if (event.site >= is_here.size() || !is_here[event.site]) continue;
    if (enters != (event.kind == Event::Kind::kEnter)) continue;
    if (site.witness.buffer
            ? part_with(site.witness, event, history) != nullptr
            : event.waits() == waits && !is_copy_of_another_ref(site, event, history)) {
      candidates.push_back(index);
    }
  }
  return candidates;
}

std::optional<uint32_t> choose(const std::vector<uint32_t>& candidates, const Witness& witness,
                               const History& history, bool is_origin) {
  const auto first = [&](auto&& indices, const auto& holds) -> std::optional<uint32_t> {
    for (const uint32_t index : indices) {
      if (holds(history.events[index])) return index;
    }
    return std::nullopt;
  };
  if (is_origin) {
    if (const auto load = first(candidates, [](const Event& e) { return e.is_undefined != 0; }))
      return load;
  }
  if (witness.when == When::kInEpoch)
    return first(candidates, [&](const Event& e) { return e.epoch == witness.moment; });
  if (witness.when == When::kFirstAfter)
    return first(candidates, [&](const Event& e) { return e.last_time >= witness.moment; });
  return first(candidates | std::views::reverse,
               [&](const Event& e) { return e.time <= witness.moment; });
}

uint32_t last_event_before(const Witness& witness, const History& history) {
  const auto later = std::ranges::find_if(history.events, [&](const Event& event) {
    return (witness.when == When::kInEpoch ? event.epoch : event.time) > witness.moment;
  });
  return std::max<int64_t>(later - history.events.begin() - 1, 0);
}

void set_extent(Mark& mark, const Part& part, const EventGraph& graph) {
  if (part.buffer == kNone) return;
  mark.buffer = &graph.history(mark.event.stream).buffers[part.buffer];
  mark.region = part.region();
}

// Returns whether an end of one event overlaps an end of the other, and then marks those.
bool choose_overlapping_ends(Mark& a, Mark& b, const EventGraph& graph) {
  for (const Part& ours : {graph.event(a.event).target, graph.event(a.event).source}) {
    for (const Part& theirs : {graph.event(b.event).target, graph.event(b.event).source}) {
      if (ours.buffer == kNone || theirs.buffer == kNone ||
          graph.history(a.event.stream).buffers[ours.buffer].address !=
              graph.history(b.event.stream).buffers[theirs.buffer].address ||
          !overlaps(ours.region(), theirs.region())) {
        continue;
      }
      set_extent(a, ours, graph);
      set_extent(b, theirs, graph);
      return true;
    }
  }
  return false;
}

// A tile chip's race has only the time at which it was found, and a loop may have come to the same
// line again since the access. So the mark goes back to its latest visit that overlaps the other.
bool go_back_to_overlap(Mark& mark, const std::vector<uint32_t>& candidates, Mark& other,
                        const EventGraph& graph) {
  Mark earlier = mark;
  for (const uint32_t index : candidates | std::views::reverse) {
    earlier.event.index = index;
    if (index > mark.event.index || earlier.event == other.event) continue;
    if (!choose_overlapping_ends(earlier, other, graph)) continue;
    mark = earlier;
    return true;
  }
  return false;
}

}  // namespace

std::vector<Mark> find_marks(const Finding& finding, std::span<const uint32_t> sites,
                             const EventGraph& graph, const devices::Symbols& symbols) {
  const bool has_stopped =
      finding.kind == FindingKind::kDeadlock || (stops_a_core(finding) && sites.size() == 1);
  std::vector<Mark> marks;
  std::map<uint32_t, std::vector<uint32_t>> candidates_by_site;
  // The later site goes first, so that two on one line get the last event and the one before it.
  for (const uint32_t number : sites | std::views::reverse) {
    const Site& site = finding.sites[number];
    const std::optional<uint32_t> stream = graph.stream_of(site.stream());
    if (!stream || graph.history(*stream).events.empty()) continue;
    const History& history = graph.history(*stream);

    std::vector<uint32_t>& candidates = candidates_by_site[number];
    if (!has_stopped) candidates = candidates_for(site, history, symbols(site.chip).sites);
    for (const Mark& other : marks) {
      if (other.is_exact && other.event.stream == *stream)
        std::erase(candidates, other.event.index);
    }
    const bool is_origin = number == 0 && finding.kind != FindingKind::kRace;
    const std::optional<uint32_t> index = choose(candidates, site.witness, history, is_origin);
    Mark& mark = marks.emplace_back(
        number, EventId{*stream, index ? *index : last_event_before(site.witness, history)},
        index.has_value());
    if (!index) continue;

    const Event& event = history.events[*index];
    if (site.witness.buffer) {
      set_extent(mark, *part_with(site.witness, event, history), graph);
      mark.region = site.witness.region;
    } else {
      set_extent(mark, event.target.buffer != kNone ? event.target : event.source, graph);
    }
  }
  std::ranges::reverse(marks);
  if (marks.size() == 2 && marks[0].is_exact && marks[1].is_exact &&
      !finding.sites[marks[0].site].witness.buffer &&
      !choose_overlapping_ends(marks[0], marks[1], graph) && finding.kind == FindingKind::kRace) {
    const bool is_first_later = finding.sites[marks[0].site].witness.when != When::kLastBefore;
    Mark& earlier = marks[is_first_later ? 1 : 0];
    Mark& later = marks[is_first_later ? 0 : 1];
    if (!go_back_to_overlap(earlier, candidates_by_site[earlier.site], later, graph))
      go_back_to_overlap(later, candidates_by_site[later.site], earlier, graph);
  }
  return marks;
}

}  // namespace drypod::history
