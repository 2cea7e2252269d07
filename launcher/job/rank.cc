#include "drypod/launcher/job/rank.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "drypod/core/findings/report.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/report.pb.h"

namespace drypod::launcher {

Rank::Rank(const Options& options) : hosts_(options.cluster) {
  std::unique_ptr<transport::Transport> job = hosts_.connect(options.parse_pod());
  client_.emplace(std::move(job), hosts_.default_threads(),
                  [this](const std::string& reason) { hosts_.on_failure(reason); });
}

std::string Rank::take_findings() {
  proto::Report report;
  const std::scoped_lock lock(mutex_);
  for (const Finding& error : std::exchange(errors_, {})) to_proto(error, *report.add_findings());
  return to_json(report);
}

int Rank::close(int script_status) {
  hosts_.on_script_end(script_status);
  const std::optional<std::string> failure = client_->leave(script_status);
  if (!failure) return script_status;
  fmt::print(stderr, "drypod: the cluster failed: {}\n", *failure);
  return kClusterFailed;
}

std::shared_ptr<const scheduler::Kernel> Rank::compile(KernelSpec spec) const {
  return client_->compile(std::move(spec));
}

void Rank::call(scheduler::Call call) {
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
