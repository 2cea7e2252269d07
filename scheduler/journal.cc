#include "drypod/scheduler/journal.h"

#include <algorithm>
#include <utility>

namespace drypod::scheduler {
namespace {

bool stops_a_core(FindingKind kind) {
  return kind != FindingKind::kRace && kind != FindingKind::kSemaphoreLeak &&
         kind != FindingKind::kUninitializedRead;
}

}  // namespace

std::vector<Finding> Journal::record(std::vector<Finding> findings) {
  const std::scoped_lock lock(mutex_);
  std::vector<Finding> errors;
  for (Finding& finding : findings) {
    const auto matches = [&](const Suppression& rule) { return rule.matches(finding); };
    if (!stops_a_core(finding.kind) && std::ranges::any_of(policy_.suppressions, matches)) {
      ++ignored_;
      continue;
    }
    if (policy_.is_strict) finding.severity = Severity::kError;
    merge_into(untaken_, finding);
    merge_into(all_, finding);
    if (finding.severity == Severity::kError) errors.push_back(std::move(finding));
  }
  return errors;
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
