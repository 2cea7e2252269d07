#include "drypod/launcher/job/hosts.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"
#include "drypod/core/pod/placement.h"
#include "drypod/launcher/job/cores.h"
#include "drypod/launcher/job/options.h"
#include "drypod/launcher/job/token.h"
#include "drypod/scheduler/client.h"
#include "drypod/transport/local/factory.h"
#include "drypod/transport/mpi/factory.h"

namespace drypod::launcher {
namespace {

using std::chrono::milliseconds;

// How long all workers together get to exit. A healthy one needs a few milliseconds.
constexpr milliseconds kExitLimit{750};
// With the default silence limit, the job is gone within ten seconds.
constexpr milliseconds kGraceAfterFailure{1000};
// Time for the other controllers to fail of the same cause, and for the first to report it.
constexpr milliseconds kGraceAfterScript{4000};
// XLA numbers the CPU devices of each process from a multiple of this.
constexpr int kMostChipsOfController = 2048;

milliseconds to_duration(double seconds) {
  return std::chrono::round<milliseconds>(std::chrono::duration<double>(seconds));
}

// The `drypod` program, which is installed beside this library.
std::filesystem::path own_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&own_program), &library);
  return std::filesystem::absolute(library.dli_fname).replace_filename("drypod");
}

void print_map(const Pod& pod, const transport::Transport& job) {
  const Placement placement(pod, job.hosts());
  std::string map =
      fmt::format("drypod: {} on {} hosts, over {}\n", pod.name(), job.hosts(), job.name());
  for (HostId host = 0; host < job.hosts(); ++host) {
    map += fmt::format("  {}: {}\n", job.describe(host),
                       describe_block(pod, placement.chips_of(host)));
  }
  fmt::print(stderr, "{}", map);
}

std::unique_ptr<transport::Transport> join_ranks(const transport::MpiOptions& options) {
  undo_default_binding();
  return transport::make_mpi(options);
}

void serve(std::unique_ptr<transport::Transport> job) {
  const int threads = share_of_cores(*job);
  log_debug("serving as {} of {}, with {} thread(s)", job->describe(job->self()), job->hosts(),
            threads);
  scheduler::serve(std::move(job), threads);
}

}  // namespace

std::unique_ptr<transport::Transport> Hosts::connect(const Pod& pod) {
  const int hosts = options_.count_hosts(transport::launched_mpi_size());
  if (hosts > pod.devices()) {
    throw InputError(fmt::format("{} hosts are too many for the {} device(s) of {}", hosts,
                                 pod.devices(), pod.name()));
  }
  if (options_.multi_controller && hosts > 1 && pod.devices() > hosts * kMostChipsOfController) {
    throw InputError(fmt::format("with --multi-controller, a rank can have at most {} devices",
                                 kMostChipsOfController));
  }
  std::unique_ptr<transport::Transport> job = form(pod, hosts);
  default_threads_ = share_of_cores(*job);
  count_ = hosts;
  transport_name_ = job->name();
  log_debug("connected as {} of {}, over {}", job->describe(job->self()), hosts, job->name());
  if (hosts > 1 && job->self() == 0) print_map(pod, *job);
  return job;
}

ChipId Hosts::chip_of(int device) const {
  return controllers_ ? controllers_->chips.at(device % kMostChipsOfController) : device;
}

void Hosts::on_failure(const std::string& reason) {
  watchdog_.expect_exit(kClusterFailed, "the cluster failed: " + reason, kGraceAfterFailure);
  const std::scoped_lock lock(workers_mutex_);
  for (Process& worker : workers_) worker.kill();
}

void Hosts::on_script_end(int status) {
  if (!controllers_ || status == 0) return;
  watchdog_.expect_exit(status, fmt::format("the script failed on rank {}", controllers_->self),
                        kGraceAfterScript);
}

void Hosts::release() {
  listener_.reset();
  const std::scoped_lock lock(workers_mutex_);
  const auto deadline = std::chrono::steady_clock::now() + kExitLimit;
  for (Process& worker : workers_) {
    worker.wait_for(std::chrono::ceil<milliseconds>(deadline - std::chrono::steady_clock::now()));
  }
  workers_.clear();
}

std::unique_ptr<transport::Transport> Hosts::form(const Pod& pod, int hosts) {
  if (!options_.listen.empty()) return await_workers();
  if (hosts == 1) return std::move(transport::make_local(1).front());
  if (options_.hosts > 1) return start_workers();
  if (options_.multi_controller) return join_controllers(pod);
  return join_ranks({.silence_limit = to_duration(options_.host_timeout)});
}

std::unique_ptr<transport::Transport> Hosts::start_workers() {
  const transport::TcpOptions tcp = tcp_options(transport::draw_token());
  transport::TcpListener listener("127.0.0.1:0", tcp);
  const std::vector<std::string> command{
      own_program(),    "worker",     "--join=" + listener.address(),
      "--token-file=-", "--no-retry", fmt::format("--join-timeout={}", options_.join_timeout)};
  for (int host = 1; host < options_.hosts; ++host) {
    workers_.emplace_back(command, ProcessOptions{.input = tcp.token, .in_own_group = true});
  }
  return listener.accept(options_.hosts, [&] {
    for (Process& worker : workers_) {
      if (const std::optional<int> status = worker.wait_for({})) {
        throw ClusterError(fmt::format("a worker ended with status {} before it joined", *status));
      }
    }
  });
}

std::unique_ptr<transport::Transport> Hosts::await_workers() {
  listener_.emplace(options_.listen, tcp_options(read_token(options_.token_file)));
  fmt::print(stderr, "drypod: waiting for {} worker(s) at {}\n", options_.workers,
             listener_->address());
  std::unique_ptr<transport::Transport> job = listener_->accept(options_.workers + 1);
  listener_->refuse_latecomers();
  return job;
}

std::unique_ptr<transport::Transport> Hosts::join_controllers(const Pod& pod) {
  std::unique_ptr<transport::Transport> job =
      join_ranks({.silence_limit = to_duration(options_.host_timeout)});
  controllers_ = {job->self(), job->hosts(), Placement(pod, job->hosts()).chips_of(job->self())};
  return relay_.share(std::move(job));
}

transport::TcpOptions Hosts::tcp_options(std::string token) const {
  return {.token = std::move(token),
          .join_limit = to_duration(options_.join_timeout),
          .silence_limit = to_duration(options_.host_timeout)};
}

bool is_worker_rank() { return transport::launched_mpi_rank().value_or(0) != 0; }

void serve_as_rank() { serve(join_ranks({})); }

void serve_over_tcp(const WorkerOptions& options) {
  if (options.address.empty()) throw InputError("name the job's address with --join");
  serve(transport::join_tcp(options.address, {.token = read_token(options.token_file),
                                              .join_limit = to_duration(options.join_timeout),
                                              .retries = !options.no_retry}));
}

}  // namespace drypod::launcher
