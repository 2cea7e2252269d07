#include "drypod/launcher/job/cluster_options.h"

#include "drypod/core/base/error.h"

namespace drypod::launcher {
namespace {

constexpr double kShortestTimeout = 0.1;
constexpr double kLongestTimeout = 1e6;

Flag token_flag(std::string& file) {
  return {"--token-file", "FILE", "Holds the secret that all hosts share; - is standard input",
          &file};
}

Flag timeout_flag(std::string name, std::string help, double& seconds) {
  return {std::move(name), "SECONDS", std::move(help), &seconds, kShortestTimeout, kLongestTimeout};
}

Flag join_timeout_flag(double& seconds) {
  return timeout_flag("--join-timeout", "How long to wait for the other hosts; default 60",
                      seconds);
}

void refuse_if(bool condition, const char* reason) {
  if (condition) throw InputError(reason);
}

}  // namespace

std::vector<Flag> ClusterOptions::flags() {
  return {
      {"--hosts", "N", "Processes to spread the chips over, joined by TCP", &hosts, 1, kMostHosts},
      {"--listen", "HOST:PORT", "Waits here for `drypod worker` on other machines", &listen},
      {"--workers", "N", "How many to wait for", &workers, 0, kMostHosts - 1},
      token_flag(token_file),
      join_timeout_flag(join_timeout),
      timeout_flag("--host-timeout", "A host that is silent for longer is lost; default 7",
                   host_timeout),
      {"--multi-controller", "", "Under mpirun or srun, every rank runs the script",
       &multi_controller}};
}

int ClusterOptions::count_hosts(int ranks) const {
  const bool listens = !listen.empty();
  refuse_if(ranks > 1 && (hosts > 1 || listens),
            "under mpirun or srun the ranks are the hosts; leave out --hosts and --listen");
  refuse_if(listens && hosts > 1, "--hosts starts workers and --listen waits for them; give one");
  refuse_if(listens && workers < 0, "say with --workers how many to wait for");
  refuse_if(!listens && workers >= 0, "--workers needs --listen, the address to wait at");
  refuse_if(!listens && !token_file.empty(),
            "--token-file needs --listen: --hosts makes its own token, and MPI uses none");
  refuse_if(multi_controller && (hosts > 1 || listens),
            "--multi-controller runs the script on the ranks of mpirun or srun; leave out --hosts "
            "and --listen");
  if (listens) return workers + 1;
  return ranks > 1 ? ranks : hosts;
}

std::vector<Flag> WorkerOptions::flags() {
  return {{"--join", "HOST:PORT", "The address that `drypod run --listen` waits at", &address},
          token_flag(token_file),
          join_timeout_flag(join_timeout),
          {"--no-retry", "", "Fails at once if nothing listens there yet", &no_retry}};
}

}  // namespace drypod::launcher
