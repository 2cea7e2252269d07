#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "drypod/core/findings/baseline.h"
#include "drypod/launcher/job/options.h"
#include "drypod/scheduler/journal.h"

namespace drypod::proto {
class Report;
}  // namespace drypod::proto

namespace drypod::launcher {

// A job's `--report` and `--baseline`. Any thread may use its policy, and one the rest.
class FindingFiles {
 public:
  // Throws InputError if the baseline cannot be read, or a file cannot be written.
  explicit FindingFiles(const Options& options);

  // Silences what the options ignore and the baseline accepts. `show` gets warnings and
  // interruptions. This object must outlive the policy.
  scheduler::Journal::Policy policy(const Options& options,
                                    const std::function<void(const Finding&)>& show);

  // As those of Controller.
  std::string hand_over(const scheduler::Journal& journal);
  void take_over(const std::string& handover, scheduler::Journal& journal);

  // These throw InputError.
  void write_report(proto::Report report) const;
  // Updates the baseline or lists its stale entries, and returns what to tell the user. A run that
  // was cut short proves no entry stale.
  std::string close_baseline(bool is_whole_run);

 private:
  bool accept(const Finding& finding);

  std::filesystem::path report_;
  bool is_html_;
  std::string baseline_name_;
  bool updates_baseline_;
  bool is_checked_;
  bool has_handed_over_ = false;

  std::mutex mutex_;
  std::optional<Baseline> baseline_;
};

}  // namespace drypod::launcher
