#pragma once

#include <mpi.h>

#include <mutex>
#include <string>
#include <vector>

#include "drypod/core/base/ids.h"

namespace drypod::transport::mpi {

// Starts MPI if need be, and holds a communicator of all ranks that nothing else uses. An MPI error
// on it ends the job. Destruction leaves MPI as it is, since ending it waits for the other ranks.
class World {
 public:
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  // Keeps MPI calls from overlapping. It is process-wide, as MPI is. The methods here take it
  // themselves.
  static std::mutex& mutex();

  // Returns rank 0's text. Every rank must call it.
  std::string broadcast(std::string text) const;

  // Frees the communicator, and finalises MPI if it was started here. Every rank must call it.
  void finish();

  MPI_Comm communicator() const { return communicator_; }
  HostId rank() const { return rank_; }
  int size() const { return size_; }
  const std::string& machine(HostId rank) const { return machines_[rank]; }

 private:
  MPI_Comm communicator_ = nullptr;
  HostId rank_ = 0;
  int size_ = 0;
  std::vector<std::string> machines_;
  bool started_here_ = false;
};

}  // namespace drypod::transport::mpi
