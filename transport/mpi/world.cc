#include "drypod/transport/mpi/world.h"

#include <fmt/core.h>

#include <cstdlib>

#include "drypod/core/base/error.h"
#include "drypod/transport/common/short_text.h"
#include "drypod/transport/mpi/factory.h"
#include "drypod/transport/mpi/launch.h"
#include "drypod/transport/mpi/library.h"

namespace drypod::transport::mpi {
namespace {

// `mpirun --mca` sets these same variables, so the user's choice stands.
void choose_defaults() {
  // Probing for other messaging layers takes most of the start-up time.
  setenv("OMPI_MCA_pml", "ob1", /*replace=*/0);
}

// Returns false if MPI was running already.
bool start() {
  int state = 0;
  library().finalized(&state);
  if (state != 0) throw ClusterError("MPI has ended in this process, and cannot start again");
  library().initialized(&state);
  if (state != 0) return false;
  require_launcher();
  choose_defaults();
  claim_launched_rank();
  library().init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &state);
  return true;
}

}  // namespace

World::World() {
  const std::scoped_lock lock(mutex());
  started_here_ = start();
  int threading = 0;
  library().query_thread(&threading);
  if (threading < MPI_THREAD_SERIALIZED) {
    throw ClusterError("MPI is running without MPI_THREAD_SERIALIZED, which drypod needs");
  }
  library().comm_dup(library().comm_world, &communicator_);
  library().comm_set_errhandler(communicator_, library().errors_are_fatal);
  library().comm_rank(communicator_, &rank_);
  library().comm_size(communicator_, &size_);
  if (started_here_ && size_ != launched_mpi_size()) {
    throw ClusterError(
        fmt::format("{} ranks were launched but MPI sees {}; under srun, pass --mpi=pmix",
                    launched_mpi_size(), size_));
  }
  const MachineName ours = this_machine();
  std::vector<MachineName> all(size_);
  library().allgather(&ours, sizeof ours, library().byte, all.data(), sizeof ours, library().byte,
                      communicator_);
  for (const MachineName& name : all) machines_.push_back(name.str());
}

std::mutex& World::mutex() {
  static std::mutex mutex;
  return mutex;
}

std::string World::broadcast(std::string text) const {
  const std::scoped_lock lock(mutex());
  int size = static_cast<int>(text.size());
  library().bcast(&size, sizeof size, library().byte, 0, communicator_);
  text.resize(size);
  library().bcast(text.data(), size, library().byte, 0, communicator_);
  return text;
}

void World::finish() {
  const std::scoped_lock lock(mutex());
  library().comm_free(&communicator_);
  if (started_here_) library().finalize();
}

}  // namespace drypod::transport::mpi
