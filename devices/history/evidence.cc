#include "drypod/devices/history/evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/proto/evidence.pb.h"
#include "drypod/devices/history/missing_order.h"
#include "drypod/devices/history/picture.h"
#include "drypod/devices/history/timeline.h"

namespace drypod::history {
namespace {

using proto::evidence::Evidence;

constexpr size_t kMostSignallers = 3;

// The sites that the timeline shows: those of a deadlock's cycle before any other.
std::vector<uint32_t> choose_sites(const Finding& finding, const Evidence& evidence) {
  std::vector<uint32_t> sites(evidence.cycle().begin(), evidence.cycle().end());
  if (sites.empty()) {
    sites.resize(finding.sites.size());
    std::iota(sites.begin(), sites.end(), 0);
  }
  sites.resize(std::min(sites.size(), kMostLanes));
  return sites;
}

// A wait that no blocked core would end is explained by those that have signalled it before.
void add_signallers(const Finding& finding, const EventGraph& graph, Evidence& evidence) {
  std::map<CoreId, uint32_t> blocked;
  for (uint32_t i = 0; i < finding.sites.size(); ++i) blocked[finding.sites[i].stream()] = i;
  for (int i = 0; i < evidence.waits_size(); ++i) {
    const Site& site = finding.sites[i];
    proto::evidence::Wait& wait = *evidence.mutable_waits(i);
    const std::optional<uint32_t> own = graph.stream_of(site.stream());
    if (!own) continue;
    wait.set_core(graph.history(*own).full_name());
    if (!wait.held_up_by().empty() || !site.witness.semaphore) continue;

    // The processors of a Tensix core share its semaphores.
    CoreId owner = site.stream();
    if (owner.kind == CoreKind::kMain) owner.subcore = 0;
    for (const uint32_t stream :
         graph.signallers({owner, *site.witness.semaphore}) | std::views::take(kMostSignallers)) {
      const History& signaller = graph.history(stream);
      const bool is_blocked = blocked.contains(signaller.core);
      wait.add_earlier_signallers(
          stream == *own
              ? "itself"
              : signaller.full_name() + (is_blocked ? ", which also waits" : ", which has ended"));
    }
  }
}

// The earlier access of a race is held back too, unless the later one had to wait for it.
void add_visits(const Finding& finding, std::vector<Mark> marks, const EventGraph& graph,
                Evidence& evidence) {
  const bool is_pair =
      finding.kind == FindingKind::kRace || finding.kind == FindingKind::kBrokenPromise;
  if (finding.kind == FindingKind::kSemaphoreLeak) return;
  std::erase_if(marks, [&](const Mark& mark) {
    return !mark.is_exact || graph.event(mark.event).visit == 0 || (!is_pair && mark.site > 0);
  });
  const auto follows = [&](const Mark& later, const Mark& earlier) {
    const std::optional<EventId> known = graph.last_known(later.event, earlier.event.stream);
    return known && *known >= earlier.event;
  };
  if (marks.size() == 2 && follows(marks[0], marks[1])) std::swap(marks[0], marks[1]);
  if (marks.size() == 2 && follows(marks[1], marks[0])) marks.erase(marks.begin());

  for (const Mark& mark : marks) {
    proto::evidence::Visit& visit = *evidence.add_visits();
    to_proto(graph.history(mark.event.stream).core, *visit.mutable_core());
    visit.set_site(graph.event(mark.event).site);
    visit.set_number(graph.event(mark.event).visit);
    visit.set_site_of_finding(mark.site);
  }
}

void note_missing_link(proto::evidence::Timeline& timeline) {
  for (int i = 0; i < timeline.events_size(); ++i) {
    for (const uint32_t site : timeline.events(i).sites()) {
      proto::evidence::Timeline::Link& link = *timeline.mutable_missing();
      site == 0 ? link.set_from(i) : link.set_to(i);
    }
  }
}

Evidence evidence_for(const Finding& finding, const EventGraph& graph,
                      const devices::Symbols& symbols) {
  Evidence evidence;
  if (!evidence.ParseFromString(finding.evidence) ||
      evidence.waits_size() != std::ssize(finding.sites))
    evidence.Clear();
  add_signallers(finding, graph, evidence);
  const std::vector<Mark> marks =
      find_marks(finding, choose_sites(finding, evidence), graph, symbols);
  if (marks.empty()) return evidence;

  const bool is_race = finding.kind == FindingKind::kRace && marks.size() == 2;
  MissingOrder missing;
  if (is_race && marks[0].is_exact && marks[1].is_exact)
    missing = explain_missing_order(marks[0], marks[1], graph, symbols);
  proto::evidence::Timeline& timeline = *evidence.mutable_timeline();
  lay_out_timeline(finding, marks, missing.mentions, graph, symbols, timeline);
  timeline.set_explanation(valid_utf8(missing.explanation));
  if (is_race) note_missing_link(timeline);

  if (!draw_buffer(marks, *evidence.mutable_picture())) evidence.clear_picture();
  add_visits(finding, marks, graph, evidence);
  return evidence;
}

}  // namespace

void add_evidence(std::span<Finding> findings, std::span<const std::string> histories,
                  const devices::Symbols& symbols, bool is_earlier) {
  if (findings.empty() || histories.empty()) return;
  const EventGraph graph(histories);
  for (Finding& finding : findings) {
    Evidence evidence = evidence_for(finding, graph, symbols);
    evidence.set_is_of_earlier_dispatch(is_earlier);
    finding.evidence = evidence.SerializeAsString();
  }
}

std::string evidence_of_waits(const std::vector<std::vector<size_t>>& graph,
                              const std::vector<size_t>& cycle) {
  Evidence evidence;
  for (const std::vector<size_t>& others : graph) {
    proto::evidence::Wait& wait = *evidence.add_waits();
    for (const size_t other : std::set(others.begin(), others.end())) wait.add_held_up_by(other);
  }
  for (const size_t site : cycle) evidence.add_cycle(site);
  return evidence.SerializeAsString();
}

}  // namespace drypod::history
