#include "drypod/launcher/job/cluster_options.h"

#include "drypod/core/base/error.h"

namespace drypod::launcher {
namespace {

void refuse_if(bool condition, const char* reason) {
  if (condition) throw InputError(reason);
}

}  // namespace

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

}  // namespace drypod::launcher
