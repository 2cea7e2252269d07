#include "drypod/launcher/job/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "drypod/transport/mpi/factory.h"

namespace drypod::launcher {
namespace {

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

// OpenMPI 4 passes its options on as variables. OpenMPI 5 does not, so they show only in the
// command line of `mpirun`, which is the parent of the ranks on its own machine.
bool has_default_binding() {
  static constexpr std::array kVariables{"OMPI_MCA_hwloc_base_binding_policy",
                                         "OMPI_MCA_rmaps_base_mapping_policy",
                                         "OMPI_MCA_hwloc_base_cpu_list",
                                         "OMPI_MCA_hwloc_base_cpu_set",
                                         "OMPI_MCA_orte_rankfile",
                                         "PRTE_MCA_hwloc_default_binding_policy",
                                         "PRTE_MCA_hwloc_default_cpu_list",
                                         "PRTE_MCA_rmaps_default_mapping_policy"};
  if (std::ranges::any_of(kVariables, is_set)) return false;
  if (!is_set("PRTE_LAUNCHED")) return is_set("OMPI_MCA_orte_bound_at_launch");
  std::ifstream launcher("/proc/" + std::to_string(getppid()) + "/cmdline");
  for (std::string word; std::getline(launcher, word, '\0');) {
    const std::string option = word.substr(std::min(word.find_first_not_of('-'), word.size()));
    for (const char* choice : {"bind-to", "map-by", "cpu-set", "cpu-list", "rankfile"}) {
      if (word.starts_with('-') && option.starts_with(choice)) return false;
    }
  }
  return true;
}

}  // namespace

int allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::thread::hardware_concurrency());
}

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
  if (!has_default_binding()) return;
  cpu_set_t of_launcher;
  if (sched_getaffinity(getppid(), sizeof of_launcher, &of_launcher) == 0) {
    sched_setaffinity(0, sizeof of_launcher, &of_launcher);
  }
}

}  // namespace drypod::launcher
