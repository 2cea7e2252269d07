#include "drypod/launcher/job/finding_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/findings/html/page.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/findings/sarif.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/core/proto/text.h"

namespace drypod::launcher {

FindingFiles::FindingFiles(const Options& options)
    : is_html_(options.has_html_report()),
      baseline_name_(printable(options.baseline)),
      updates_baseline_(options.updates_baseline),
      is_checked_(options.check_mode() != CheckMode::kOff) {
  if (!options.report.empty()) {
    report_ = std::filesystem::absolute(options.report);
    File::replacement_for(report_);  // only to find out now whether it can be written
  }
  if (!options.baseline.empty()) baseline_.emplace(options.baseline, updates_baseline_);
}

scheduler::Journal::Policy FindingFiles::policy(const Options& options,
                                                const std::function<void(const Finding&)>& show) {
  scheduler::Journal::Policy policy{.is_strict = options.check_mode() == CheckMode::kStrict,
                                    .on_new_warning = show,
                                    .accepts = std::bind_front(&FindingFiles::accept, this),
                                    .on_interruption = show};
  for (const std::string& rule : options.ignore) {
    policy.suppressions.push_back(Suppression::parse(rule));
  }
  return policy;
}

bool FindingFiles::accept(const Finding& finding) {
  const std::scoped_lock lock(mutex_);
  return baseline_ && baseline_->accept(finding);
}

std::string FindingFiles::hand_over(const scheduler::Journal& journal) {
  has_handed_over_ = true;
  proto::Handover handover;
  findings_to_proto(journal.all(), *handover.mutable_findings());
  handover.set_ignored(journal.ignored());
  const std::scoped_lock lock(mutex_);
  if (baseline_) findings_to_proto(baseline_->accepted(), *handover.mutable_accepted());
  return to_json(handover);
}

void FindingFiles::take_over(const std::string& handover, scheduler::Journal& journal) {
  proto::Handover given;
  parse_json(handover, "the findings of another job", given);
  journal.adopt(findings_from_proto(given.findings()), given.ignored());
  for (const Finding& finding : findings_from_proto(given.accepted())) {
    // Each job may have used one entry for a finding of its own.
    if (!accept(finding)) journal.record({finding});
  }
}

void FindingFiles::write_report(proto::Report report) const {
  if (report_.empty() || has_handed_over_) return;
  if (is_html_) return write_file(report_, html::to_page(report));
  for (proto::Finding& finding : *report.mutable_findings()) finding.clear_evidence();
  write_file(report_, lower_case(report_.extension().string()) == ".sarif"
                          ? to_sarif(findings_from_proto(report.findings()), DRYPOD_VERSION)
                          : to_json(report));
}

std::string FindingFiles::close_baseline(bool is_whole_run) {
  const std::scoped_lock lock(mutex_);
  if (!baseline_ || has_handed_over_) return "";
  if (updates_baseline_) {
    return fmt::format("drypod: {} now accepts {} finding(s){}", baseline_name_,
                       baseline_->write(/*keeps_stale=*/!is_whole_run),
                       is_whole_run ? "" : "; the run failed, so no entry was dropped");
  }
  const std::vector<std::string> stale = baseline_->describe_stale();
  if (stale.empty() || !is_whole_run || !is_checked_) return "";
  return fmt::format(
      "drypod: stale in {}, since this run did not find them; --update-baseline drops them:\n  {}",
      baseline_name_, fmt::join(stale, "\n  "));
}

}  // namespace drypod::launcher
