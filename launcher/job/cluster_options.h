#pragma once

#include <string>

#include "drypod/transport/tcp/factory.h"

namespace drypod::launcher {

inline constexpr int kMostHosts = 1024;

// How a job gets its hosts.
struct ClusterOptions {
  int hosts = 1;
  std::string listen;
  int workers = -1;  // negative if not given
  std::string token_file;
  double join_timeout = std::chrono::duration<double>(transport::kDefaultJoinLimit).count();
  double host_timeout = std::chrono::duration<double>(transport::kDefaultSilenceLimit).count();
  bool multi_controller = false;

  // Returns the number of hosts, given that `mpirun` or `srun` started this many ranks. Throws
  // InputError if the options contradict that or each other.
  int count_hosts(int ranks) const;
};

// The options of `drypod worker`.
struct WorkerOptions {
  std::string address;
  std::string token_file;
  double join_timeout = ClusterOptions().join_timeout;
  bool no_retry = false;
};

}  // namespace drypod::launcher
