#include "drypod/scheduler/journal.h"

#include <algorithm>
#include <utility>

namespace drypod::scheduler {

std::vector<Finding> Journal::record(std::vector<Finding> findings) {
  const std::scoped_lock lock(mutex_);
  std::vector<Finding> errors;
  for (Finding& finding : findings) {
    if (finding.kind == FindingKind::kInterrupted) {
      if (policy_.on_interruption) policy_.on_interruption(finding);
      errors.push_back(std::move(finding));
      continue;
    }
    if (is_silenced(finding)) {
      ++ignored_;
      continue;
    }
    if (policy_.is_strict) finding.severity = Severity::kError;
    merge_into(all_, finding);
    finding.evidence = {};  // which only the report needs
    merge_into(untaken_, finding);
    if (finding.severity == Severity::kError) errors.push_back(std::move(finding));
  }
  return errors;
}

bool Journal::silences(const Finding& finding) const {
  const std::scoped_lock lock(mutex_);
  return is_silenced(finding);
}

bool Journal::is_silenced(const Finding& finding) const {
  const auto matches = [&](const Suppression& rule) { return rule.matches(finding); };
  return !stops_a_core(finding) && (std::ranges::any_of(policy_.suppressions, matches) ||
                                    (policy_.accepts && policy_.accepts(finding)));
}

void Journal::adopt(std::vector<Finding> findings, int64_t ignored) {
  show_new_warnings();
  const std::scoped_lock lock(mutex_);
  for (Finding& finding : findings) merge_into(all_, std::move(finding));
  shown_ = all_.size();
  ignored_ += ignored;
}

void Journal::show_new_warnings() {
  const std::scoped_lock lock(mutex_);
  for (; shown_ < all_.size(); ++shown_) {
    if (all_[shown_].severity == Severity::kWarning && policy_.on_new_warning) {
      policy_.on_new_warning(all_[shown_]);
    }
  }
}

std::vector<Finding> Journal::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(untaken_, {});
}

std::vector<Finding> Journal::all() const {
  const std::scoped_lock lock(mutex_);
  return all_;
}

int64_t Journal::ignored() const {
  const std::scoped_lock lock(mutex_);
  return ignored_;
}

}  // namespace drypod::scheduler
