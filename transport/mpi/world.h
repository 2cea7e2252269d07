#pragma once

#include <mpi.h>

#include "core/ids.h"

namespace drypod::transport::mpi {

// Starts MPI if need be, and holds a communicator of all ranks that nothing else uses. An MPI error
// on it ends the job. Destruction leaves MPI as it is, since ending it waits for the other ranks.
class World {
 public:
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  // Frees the communicator, and finalises MPI if it was started here. Every rank must call it.
  void finish();

  MPI_Comm communicator() const { return communicator_; }
  HostId rank() const { return rank_; }
  int size() const { return size_; }

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  HostId rank_ = 0;
  int size_ = 0;
  bool started_here_ = false;
};

}  // namespace drypod::transport::mpi
