#pragma once

namespace drypod::transport::mpi {

// Throws InputError unless this process is a rank of a launcher that OpenMPI can start under.
void require_launcher();

}  // namespace drypod::transport::mpi
