#include "drypod/launcher/job/session.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/findings/report.h"
#include "drypod/core/pod/chip_list.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/core/proto/text.h"
#include "drypod/launcher/job/verdicts.h"

namespace drypod::launcher {
namespace {

void write_line(std::FILE* stream, const std::string& text) {
  const std::string line = text.ends_with('\n') ? text : text + '\n';
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fflush(stream);
}

void show(const Finding& finding) {
  const bool colour = isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  write_line(stderr, render(finding, colour));
}

// Ranks that each run a script drift apart, as when only one of them saves a checkpoint.
std::chrono::milliseconds gang_timeout_for(const Options& options) {
  double seconds = options.gang_timeout;
  if (seconds == 0) seconds = options.cluster.multi_controller ? 600 : 30;
  return std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
}

proto::Report report_of(const std::vector<Finding>& findings) {
  proto::Report report;
  findings_to_proto(findings, *report.mutable_findings());
  return report;
}

}  // namespace

Session::Session(Options options)
    : options_(std::move(options)),
      files_(options_),
      journal_(files_.policy(options_, show)),
      hosts_(options_.cluster) {
  if (options_.debugger_socket >= 0) debugger_.emplace(options_.debugger_socket);
  Pod pod = options_.parse_pod();
  profiler_.emplace(options_.profile, pod);
  if (!options_.record.empty()) recorder_.emplace(options_.record, pod.name());
  std::vector<ChipId> inline_devices;
  if (!options_.legacy_sync.empty()) inline_devices = parse_chip_list(options_.legacy_sync, pod);
  std::unique_ptr<transport::Transport> transport = hosts_.connect(pod);
  scheduler::Cluster::Options cluster{
      .run = {options_.check_mode(), options_.seed, options_.has_html_report(),
              debugger_.has_value()},
      .threads = options_.threads,
      .default_threads = hosts_.default_threads(),
      .gang_timeout = gang_timeout_for(options_),
      .inline_devices = std::move(inline_devices),
      .print = [](const std::string& line) { write_line(stdout, line); },
      .on_failure = [this](const std::string& reason) { hosts_.on_failure(reason); }};
  if (recorder_)
    cluster.on_dispatch = [this](const scheduler::Dispatch& dispatch) {
      return recorder_->add(dispatch);
    };
  if (debugger_) cluster.on_debug = std::bind_front(&DebuggerLink::show, &*debugger_);
  cluster_.emplace(std::move(pod), std::move(cluster), std::move(transport), journal_);
  profiler_->attach(*cluster_);
  if (debugger_) {
    debugger_->serve(*cluster_);
  } else {
    progress_.emplace([this] { return cluster_->progress(); });
  }
}

Session::~Session() {
  if (debugger_) debugger_->stop();
}

std::string Session::take_findings() {
  cluster_->settle();
  return to_json(report_of(journal_.take()));
}

std::string Session::admit(const std::string& report) {
  return record_verdict(report, options_.check_mode(), journal_);
}

std::string Session::hand_over() {
  cluster_->settle();
  return files_.hand_over(journal_);
}

int Session::close(int script_status) {
  bool has_errors = false;
  if (const std::optional<Controllers>& controllers = hosts_.controllers()) {
    // The process may be ended while it waits for the others.
    has_errors = show_untaken_errors();
    hosts_.on_script_end(script_status);
    const int status_elsewhere = cluster_->await_clients(controllers->count - 1);
    if (script_status == kFine) script_status = status_elsewhere;
  }
  if (script_status == kFine) cluster_->settle();
  progress_.reset();
  const scheduler::Cluster::Summary summary = cluster_->close();
  hosts_.release();

  has_errors |= show_untaken_errors();
  bool is_reported = true;
  try {
    write_results(summary);
    const std::string note =
        files_.close_baseline(script_status == kFine && !has_errors && !summary.failure);
    if (!note.empty()) write_line(stderr, note);
    if (recorder_ && !summary.failure) recorder_->finish();
  } catch (const InputError& error) {
    write_line(stderr, fmt::format("drypod: {}", error.what()));
    is_reported = false;
  }
  if (summary.failure) {
    write_line(stderr, "drypod: the cluster failed: " + *summary.failure);
    return kClusterFailed;
  }
  if (script_status != kFine) return script_status;
  if (has_errors) return kErrorFound;
  return is_reported ? kFine : kBadInput;
}

bool Session::show_untaken_errors() {
  std::vector<Finding> untaken = journal_.take();
  std::erase_if(untaken, std::mem_fn(&Finding::is_at_compile_time));
  for (const Finding& finding : untaken) {
    if (finding.severity == Severity::kError) show(finding);
  }
  return has_error(untaken);
}

void Session::write_results(const scheduler::Cluster::Summary& ending) {
  const std::vector<Finding> findings = journal_.all();
  proto::Report report = report_of(findings);
  profiler_->finish(report);
  if (options_.report.empty()) return;
  proto::Summary& summary = *report.mutable_summary();
  summary.set_pod(cluster_->pod().name());
  summary.set_hosts(cluster_->transport().hosts());
  summary.set_transport(std::string(cluster_->transport().name()));
  summary.set_checks(options_.checks);
  if (options_.seed) summary.set_seed(*options_.seed);
  summary.set_errors(std::ranges::count(findings, Severity::kError, &Finding::severity));
  summary.set_warnings(findings.size() - summary.errors());
  summary.set_ignored(journal_.ignored());
  summary.set_dispatches(static_cast<double>(ending.statistics.dispatches));
  summary.set_packets_between_hosts(static_cast<double>(ending.statistics.packets_between_hosts));
  summary.set_dma_bytes_between_hosts(
      static_cast<double>(ending.statistics.dma_bytes_between_hosts));
  summary.set_inline_waits(static_cast<double>(ending.statistics.inline_waits));
  summary.set_bytes_sent(static_cast<double>(ending.traffic.bytes_sent));
  summary.set_bytes_received(static_cast<double>(ending.traffic.bytes_received));
  files_.write_report(std::move(report));
}

}  // namespace drypod::launcher
