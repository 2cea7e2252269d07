#pragma once

#include "drypod/transport/transport.h"

namespace drypod::launcher {

// How many cores the calling thread may run on.
int allowed_cores();

// How many threads this host should use: the machine's cores, divided among the hosts on it.
int share_of_cores(const transport::Transport& job);

// By default `mpirun` binds each rank to one core or socket, but a host is meant to use its whole
// machine. Unless the user chose a binding, this unbinds the calling thread and those it starts.
void undo_default_binding();

}  // namespace drypod::launcher
