#include "drypod/launcher/job/rank.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "drypod/core/findings/messages.h"
#include "drypod/core/findings/report.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/core/proto/text.h"
#include "drypod/launcher/job/verdicts.h"

namespace drypod::launcher {
namespace {

Options without_report(Options options) {
  options.report.clear();
  return options;
}

}  // namespace

RankController::RankController(const Options& options)
    : options_(without_report(options)),
      files_(options_),
      refusals_(files_.policy(options_, nullptr)),
      hosts_(options.cluster) {
  std::unique_ptr<transport::Transport> job = hosts_.connect(options.parse_pod());
  client_.emplace(std::move(job), hosts_.default_threads(),
                  [this](const std::string& reason) { hosts_.on_failure(reason); });
}

std::string RankController::take_findings() {
  proto::Report report;
  const std::scoped_lock lock(mutex_);
  findings_to_proto(std::exchange(errors_, {}), *report.mutable_findings());
  return to_json(report);
}

std::string RankController::admit(const std::string& report) {
  return record_verdict(report, options_.check_mode(), refusals_);
}

int RankController::close(int script_status) {
  hosts_.on_script_end(script_status);
  const std::optional<std::string> failure = client_->leave(script_status);
  if (!failure) return script_status;
  fmt::print(stderr, "drypod: the cluster failed: {}\n", *failure);
  return kClusterFailed;
}

std::shared_ptr<const scheduler::Kernel> RankController::compile(KernelSpec spec) const {
  return client_->compile(std::move(spec));
}

void RankController::call(scheduler::Call call) {
  call.completion = [this, complete = std::move(call.completion)](
                        const std::optional<scheduler::Failure>& failure) {
    if (failure) {
      const std::scoped_lock lock(mutex_);
      // Each chip of a dispatch is told the same errors.
      for (const Finding& error : failure->errors) {
        const auto is_same = [&](const Finding& known) {
          return render(known, false) == render(error, false);
        };
        if (std::ranges::none_of(errors_, is_same)) errors_.push_back(error);
      }
    }
    complete(failure);
  };
  client_->call(std::move(call));
}

}  // namespace drypod::launcher
