#include "drypod/scheduler/coordinator/debug_relay.h"

#include <algorithm>

#include "drypod/core/findings/messages.h"
#include "drypod/core/findings/report.h"

namespace drypod::scheduler {
namespace {

// The stop is at one site of the first finding.
debug::Stop stop_at(std::vector<Finding> findings, size_t culprit) {
  debug::Stop stop;
  stop.set_reason("finding");
  if (findings.empty()) return stop;
  stop.set_text(render(findings, /*colour=*/false));
  for (Finding& finding : findings) finding.evidence = {};
  findings_to_proto(findings, *stop.mutable_findings());

  const std::vector<Site>& sites = findings[0].sites;
  if (culprit >= sites.size()) return stop;
  const Site& site = sites[culprit];
  to_proto(site.stream(), *stop.mutable_stream()->mutable_core());
  stack_to_proto(site.stack, *stop.mutable_stream()->mutable_stack());
  return stop;
}

}  // namespace

void DebugRelay::ask(const debug::Request& request) {
  if (request.has_settings()) catches_findings_ = request.settings().catches_findings();
  for (HostId host = 0; host < outbox_.hosts(); ++host) outbox_.send(host, request);
}

void DebugRelay::handle(debug::Reply reply) {
  debug::Report report;
  *report.mutable_reply() = std::move(reply);
  show_(report);
}

void DebugRelay::handle(debug::Stop stop) {
  if (!stop.findings().empty()) {
    std::vector<Finding> findings = findings_from_proto(stop.findings());
    keep_new(findings);
    // Of a race within one core, the access that has just been made comes first.
    for (Finding& finding : findings) {
      std::ranges::stable_partition(finding.sites, [](const Site& site) {
        return site.witness.when != Witness::When::kLastBefore;
      });
    }
    stop = stop_at(std::move(findings), 0);
  } else if (const auto known = stops_.find(stop.dispatch());
             stop.has_dispatch() && known != stops_.end()) {
    stop = known->second;
  }
  debug::Report report;
  *report.mutable_stop() = std::move(stop);
  show_(report);
}

void DebugRelay::judge(DispatchId id, const std::set<HostId>& hosts,
                       std::vector<Finding> findings) {
  if (!catches_findings_) findings.clear();
  keep_new(findings);
  debug::Verdict verdict;
  verdict.set_dispatch(id);
  verdict.set_has_findings(!findings.empty());
  if (!findings.empty()) {
    proto::evidence::Evidence evidence;
    if (evidence.ParseFromString(findings[0].evidence) && !evidence.is_of_earlier_dispatch())
      *verdict.mutable_visits() = evidence.visits();
    const bool is_before = !verdict.visits().empty();
    const size_t culprit = is_before ? verdict.visits().rbegin()->site_of_finding() : 0;
    debug::Stop& stop = stops_[id] = stop_at(std::move(findings), culprit);
    stop.set_dispatch(id);
    stop.set_is_before(is_before);
  }
  for (const HostId host : hosts) outbox_.send(host, verdict);
}

void DebugRelay::keep_new(std::vector<Finding>& findings) {
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.kind == FindingKind::kInterrupted || journal_.silences(finding) ||
           !merge_into(seen_, finding);
  });
  std::ranges::stable_partition(
      findings, [](const Finding& finding) { return finding.severity == Severity::kError; });
}

}  // namespace drypod::scheduler
