#include "launcher/session.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "core/error.h"
#include "core/proto/convert.h"
#include "core/report.h"
#include "transport/local/factory.h"
#include "transport/mpi/factory.h"
#include "transport/tcp/factory.h"

namespace drypod::launcher {
namespace {

using namespace std::chrono_literals;

constexpr auto kJoinLimit = 60s;
constexpr auto kExitLimit = 5s;

void write_line(std::FILE* stream, const std::string& text) {
  const std::string line = text.ends_with('\n') ? text : text + '\n';
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fflush(stream);
}

void show(const Finding& finding) {
  const bool colour = isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  write_line(stderr, render(finding, colour));
}

scheduler::Journal::Policy policy_for(const Options& options) {
  scheduler::Journal::Policy policy{.is_strict = options.check_mode() == CheckMode::kStrict,
                                    .on_new_warning = show};
  for (const std::string& rule : options.ignore) {
    policy.suppressions.push_back(Suppression::parse(rule));
  }
  return policy;
}

proto::Report report_of(const std::vector<Finding>& findings) {
  proto::Report report;
  for (const Finding& finding : findings) to_proto(finding, *report.add_findings());
  return report;
}

// A launcher that binds each rank to its cores has already shared them out.
int threads_of_rank() {
  const char* const neighbours = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  const int ranks =
      neighbours != nullptr ? static_cast<int>(std::strtol(neighbours, nullptr, 10)) : 1;
  const int machine = static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(machine / std::max(ranks, 1), 1, share_of_cores(1));
}

}  // namespace

Session::Session(Options options) : options_(std::move(options)), journal_(policy_for(options_)) {
  if (!options_.report.empty()) {
    options_.report = std::filesystem::absolute(options_.report);
    if (!std::ofstream(options_.report, std::ios::app)) {
      throw InputError("cannot write the report to " + options_.report);
    }
  }
  Pod pod = Pod::parse(options_.pod);
  std::unique_ptr<transport::Transport> transport = connect(pod);
  scheduler::Cluster::Options cluster{
      .run = {options_.check_mode(), options_.seed},
      .threads = options_.threads,
      .default_threads =
          transport::launched_mpi_size() > 1 ? threads_of_rank() : share_of_cores(options_.hosts),
      .gang_timeout = std::chrono::milliseconds(static_cast<int64_t>(1000 * options_.gang_timeout)),
      .print = [](const std::string& line) { write_line(stdout, line); }};
  cluster_.emplace(std::move(pod), std::move(cluster), std::move(transport), journal_);
}

std::string Session::describe_pod() const {
  const Pod& pod = cluster_->pod();
  std::vector<std::string> devices;
  devices.reserve(pod.devices());
  for (ChipId id = 0; id < pod.devices(); ++id) {
    devices.push_back(fmt::format(R"({{"coords": [{}], "core_on_chip": {}}})",
                                  fmt::join(pod.coords(id), ", "), pod.core_on_chip(id)));
  }
  return fmt::format(R"({{"device_kind": "{}", "num_cores": {}, "devices": [{}]}})",
                     pod.spec().device_kind, pod.spec().cores_per_device, fmt::join(devices, ", "));
}

std::string Session::take_findings() {
  cluster_->settle();
  return to_json(report_of(journal_.take()));
}

int Session::close(int script_status) {
  if (script_status == kFine) cluster_->settle();
  const scheduler::Cluster::Summary summary = cluster_->close();
  for (Process& worker : workers_) worker.wait_for(kExitLimit);
  workers_.clear();

  const std::vector<Finding> untaken = journal_.take();
  for (const Finding& finding : untaken) {
    if (finding.severity == Severity::kError) show(finding);
  }
  const bool is_reported = options_.report.empty() || write_report(summary);
  if (!is_reported) write_line(stderr, "drypod: cannot write the report to " + options_.report);
  if (summary.failure) {
    write_line(stderr, "drypod: the cluster failed: " + *summary.failure);
    return kClusterFailed;
  }
  if (script_status != kFine) return script_status;
  if (has_error(untaken)) return kErrorFound;
  return is_reported ? kFine : kBadInput;
}

std::unique_ptr<transport::Transport> Session::connect(const Pod& pod) {
  const int ranks = transport::launched_mpi_size();
  if (ranks > 1 && options_.hosts > 1) {
    throw InputError("under mpirun or srun the ranks are the hosts; leave out --hosts");
  }
  if (const int hosts = std::max(ranks, options_.hosts); hosts > pod.devices()) {
    throw InputError(fmt::format("{} hosts are too many for the {} device(s) of {}", hosts,
                                 pod.devices(), pod.name()));
  }
  if (ranks > 1) return transport::make_mpi();
  if (options_.hosts == 1) return std::move(transport::make_local(1).front());

  transport::TcpListener listener("127.0.0.1:0");
  const std::vector<std::string> command{own_program(), "worker", "--join=" + listener.address(),
                                         fmt::format("--hosts-on-machine={}", options_.hosts)};
  for (int host = 1; host < options_.hosts; ++host) workers_.emplace_back(command, true);
  return listener.accept(options_.hosts, kJoinLimit, [&] {
    for (Process& worker : workers_) {
      if (const std::optional<int> status = worker.wait_for({})) {
        throw ClusterError(fmt::format("a worker ended with status {} before it joined", *status));
      }
    }
  });
}

bool Session::write_report(const scheduler::Cluster::Summary& ending) const {
  const std::vector<Finding> findings = journal_.all();
  proto::Report report = report_of(findings);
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
  summary.set_bytes_sent(static_cast<double>(ending.traffic.bytes_sent));
  summary.set_bytes_received(static_cast<double>(ending.traffic.bytes_received));
  return static_cast<bool>(std::ofstream(options_.report) << to_json(report) << std::flush);
}

bool is_worker_rank() { return transport::launched_mpi_rank().value_or(0) != 0; }

void serve_as_rank() { scheduler::serve(transport::make_mpi(), threads_of_rank()); }

void serve_over_tcp(const WorkerCommand& command) {
  scheduler::serve(transport::join_tcp(command.address, kJoinLimit),
                   share_of_cores(command.hosts_on_machine));
}

}  // namespace drypod::launcher
