#include "drypod/transport/mpi/world.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "drypod/core/base/error.h"
#include "drypod/transport/common/short_text.h"
#include "drypod/transport/mpi/factory.h"

namespace drypod::transport::mpi {
namespace {

// OpenMPI's plug-ins expect its symbols in the global scope, but Python loads libraries privately.
void make_symbols_global() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&MPI_Init_thread), &library) != 0) {
    dlopen(library.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
  }
}

// `mpirun --mca` sets these same variables, so the user's choice stands.
void choose_defaults() {
  // Probing for other messaging layers takes most of the start-up time.
  setenv("OMPI_MCA_pml", "ob1", /*replace=*/0);
}

// Returns false if MPI was running already.
bool start() {
  int state = 0;
  MPI_Finalized(&state);
  if (state != 0) throw ClusterError("MPI has ended in this process, and cannot start again");
  MPI_Initialized(&state);
  if (state != 0) return false;
  // On its own, MPI would start a daemon to make a job of one.
  if (!launched_mpi_rank()) throw InputError("the MPI transport must run under mpirun or srun");
  make_symbols_global();
  choose_defaults();
  claim_launched_rank();
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &state);
  return true;
}

}  // namespace

World::World() {
  const std::scoped_lock lock(mutex());
  started_here_ = start();
  int threading = 0;
  MPI_Query_thread(&threading);
  if (threading < MPI_THREAD_SERIALIZED) {
    throw ClusterError("MPI is running without MPI_THREAD_SERIALIZED, which drypod needs");
  }
  MPI_Comm_dup(MPI_COMM_WORLD, &communicator_);
  MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(communicator_, &rank_);
  MPI_Comm_size(communicator_, &size_);
  if (started_here_ && size_ != launched_mpi_size()) {
    throw ClusterError(
        fmt::format("{} ranks were launched but MPI sees {}; under srun, pass --mpi=pmix",
                    launched_mpi_size(), size_));
  }
  const MachineName ours = this_machine();
  std::vector<MachineName> all(size_);
  MPI_Allgather(&ours, sizeof ours, MPI_BYTE, all.data(), sizeof ours, MPI_BYTE, communicator_);
  for (const MachineName& name : all) machines_.push_back(name.str());
}

std::mutex& World::mutex() {
  static std::mutex mutex;
  return mutex;
}

std::string World::broadcast(std::string text) const {
  const std::scoped_lock lock(mutex());
  int size = static_cast<int>(text.size());
  MPI_Bcast(&size, 1, MPI_INT, 0, communicator_);
  text.resize(size);
  MPI_Bcast(text.data(), size, MPI_CHAR, 0, communicator_);
  return text;
}

void World::finish() {
  const std::scoped_lock lock(mutex());
  MPI_Comm_free(&communicator_);
  if (started_here_) MPI_Finalize();
}

}  // namespace drypod::transport::mpi
