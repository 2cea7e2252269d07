#pragma once

#include <optional>
#include <string>

#include "drypod/launcher/job/controller.h"
#include "drypod/launcher/job/debugger_link.h"
#include "drypod/launcher/job/finding_files.h"
#include "drypod/launcher/job/options.h"
#include "drypod/launcher/job/program_recorder.h"
#include "drypod/launcher/job/progress_line.h"
#include "drypod/scheduler/cluster.h"
#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/profile/profiler.h"

namespace drypod::launcher {

// The controller on the coordinator's host. It owns the cluster, the journal and the output files.
class Session final : public Controller {
 public:
  // Throws InputError or ClusterError.
  explicit Session(Options options);
  ~Session() override;

  scheduler::Cluster& cluster() { return *cluster_; }
  scheduler::CallSink& calls() override { return *cluster_; }
  Hosts& hosts() override { return hosts_; }
  scheduler::Profiler* profiler() override { return &*profiler_; }
  std::string take_findings() override;
  std::string admit(const std::string& report) override;
  std::string hand_over() override;
  void take_over(const std::string& handover) override { files_.take_over(handover, journal_); }
  void interrupt() override { cluster_->interrupt(); }
  // Ends the job, prints the errors that were not taken, and writes the report.
  int close(int script_status) override;

 private:
  // Returns whether there were any.
  bool show_untaken_errors();
  void write_results(const scheduler::Cluster::Summary& ending);

  Options options_;
  FindingFiles files_;
  scheduler::Journal journal_;
  Hosts hosts_;
  std::optional<scheduler::Profiler> profiler_;
  std::optional<ProgramRecorder> recorder_;
  std::optional<DebuggerLink> debugger_;
  std::optional<scheduler::Cluster> cluster_;
  std::optional<ProgressLine> progress_;
};

}  // namespace drypod::launcher
