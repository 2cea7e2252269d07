#include "drypod/launcher/job/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "drypod/transport/mpi/factory.h"

namespace drypod::launcher {
namespace {

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

int allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

int share_of_cores(const transport::Transport& job) {
  int neighbours = 0;
  for (HostId host = 0; host < job.hosts(); ++host) {
    if (job.machine(host) == job.machine(job.self())) ++neighbours;
  }
  // A launcher that binds each rank to its cores has already shared them out.
  const int shared = transport::launched_mpi_size() > 1
                         ? static_cast<int>(std::thread::hardware_concurrency())
                         : allowed_cores();
  return std::max(1, std::min(shared / neighbours, allowed_cores()));
}

void undo_default_binding() {
  static constexpr std::array kChoices{
      "OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
      "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_orte_rankfile"};
  if (!is_set("OMPI_MCA_orte_bound_at_launch") || std::ranges::any_of(kChoices, is_set)) return;
  cpu_set_t of_launcher;
  if (sched_getaffinity(getppid(), sizeof of_launcher, &of_launcher) == 0) {
    sched_setaffinity(0, sizeof of_launcher, &of_launcher);
  }
}

}  // namespace drypod::launcher
