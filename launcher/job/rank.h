#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/launcher/job/controller.h"
#include "drypod/launcher/job/finding_files.h"
#include "drypod/launcher/job/options.h"
#include "drypod/scheduler/client.h"

namespace drypod::launcher {

// The controller of a rank other than the first, with --multi-controller. The first keeps the job's
// findings and writes its files; this one knows only the errors that failed its own calls.
class RankController final : public Controller, private scheduler::CallSink {
 public:
  // Throws InputError or ClusterError.
  explicit RankController(const Options& options);

  scheduler::CallSink& calls() override { return *this; }
  Hosts& hosts() override { return hosts_; }
  scheduler::Profiler* profiler() override { return nullptr; }
  std::string take_findings() override;
  std::string admit(const std::string& report) override;
  int close(int script_status) override;

 private:
  const Pod& pod() const override { return client_->pod(); }
  std::shared_ptr<const scheduler::Kernel> compile(KernelSpec spec) const override;
  void call(scheduler::Call call) override;

  // Every rank compiles for itself, and all must agree on which refusals are silenced.
  Options options_;
  FindingFiles files_;
  scheduler::Journal refusals_;
  Hosts hosts_;
  std::mutex mutex_;
  std::vector<Finding> errors_;
  std::optional<scheduler::Client> client_;
};

}  // namespace drypod::launcher
