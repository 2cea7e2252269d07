#pragma once

#include "drypod/transport/transport.h"

namespace drypod::launcher {

// The threads that this host should use: its share of the machine's cores, among the job's hosts
// that are on it.
int share_of_cores(const transport::Transport& job);

// Unless told how to bind, `mpirun` holds each rank to one core or socket, although a host is meant
// to use its whole machine. This frees the calling thread, and those that it starts.
void undo_default_binding();

}  // namespace drypod::launcher
