#pragma once

#include <mpi.h>

namespace drypod::transport::mpi {

// The part of OpenMPI that drypod uses. Nothing links to OpenMPI, so drypod runs where there is
// none. Only the types and numbers of <mpi.h> may be used directly; releases 3 to 5 share them.
struct Library {
  Library();

  decltype(&MPI_Allgather) allgather;
  decltype(&MPI_Bcast) bcast;
  decltype(&MPI_Cancel) cancel;
  decltype(&MPI_Comm_dup) comm_dup;
  decltype(&MPI_Comm_free) comm_free;
  decltype(&MPI_Comm_rank) comm_rank;
  decltype(&MPI_Comm_set_errhandler) comm_set_errhandler;
  decltype(&MPI_Comm_size) comm_size;
  decltype(&MPI_Finalize) finalize;
  decltype(&MPI_Finalized) finalized;
  decltype(&MPI_Get_count) get_count;
  decltype(&MPI_Init_thread) init_thread;
  decltype(&MPI_Initialized) initialized;
  decltype(&MPI_Iprobe) iprobe;
  decltype(&MPI_Irecv) irecv;
  decltype(&MPI_Isend) isend;
  decltype(&MPI_Issend) issend;
  decltype(&MPI_Query_thread) query_thread;
  decltype(&MPI_Request_free) request_free;
  decltype(&MPI_Test) test;
  decltype(&MPI_Wait) wait;

  MPI_Datatype byte;
  MPI_Comm comm_world;
  MPI_Errhandler errors_are_fatal;
};

// The first call takes the OpenMPI that the process has, or else loads its launcher's. It throws
// InputError if that fails or there is no launcher, and the next call then tries again.
inline const Library& library() {
  static const Library loaded;
  return loaded;
}

}  // namespace drypod::transport::mpi
