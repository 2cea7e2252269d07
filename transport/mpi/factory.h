#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "drypod/transport/transport.h"

namespace drypod::transport {

// This process's place in a job of `mpirun` or `srun`. They read the environment, do not start MPI,
// and work in a build without it. Outside such a job there is no rank, and the size is 1.
std::optional<int> launched_mpi_rank();
int launched_mpi_size();

// A rank can join its job only once. So a process that joins names itself in this variable, and its
// children, which inherit the launcher's variables with it, are no ranks.
inline constexpr const char* kRankClaimVariable = "DRYPOD_RANK_CLAIM";
void claim_launched_rank();

struct MpiOptions {
  // Rank 0's value applies to the whole job.
  std::chrono::milliseconds silence_limit = kDefaultSilenceLimit;
};

// Returns this rank's end of a job whose hosts are the ranks. Every rank must call it. It may set
// environment variables, so no other thread should be reading them.
//
// It initialises MPI, and then `close` finalises it. If MPI is running already, it is left running,
// and a caller that makes MPI calls of its own needs MPI_THREAD_MULTIPLE.
//
// `close` blocks until every other rank has closed or is lost. If one was lost, MPI is not
// finalised, and the launcher ends the job when the first rank exits.
//
// It loads OpenMPI, unless the process has it already. Throws InputError outside such a job, under
// another MPI, without OpenMPI or in a build without it, and ClusterError if the library is unfit.
std::unique_ptr<Transport> make_mpi(const MpiOptions& options = {});

}  // namespace drypod::transport
