#include "drypod/transport/mpi/library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "drypod/core/base/conda.h"
#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"
#include "drypod/transport/mpi/launch.h"

namespace drypod::transport::mpi {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFile = "libmpi.so.40";

[[noreturn]] void refuse(std::string_view problem) {
  throw InputError(
      fmt::format("{}; install OpenMPI (apt install openmpi-bin, or conda install -c conda-forge "
                  "openmpi), or use --hosts or --listen, which need no MPI",
                  problem));
}

// Returns 0 if there is none, or if it cannot be read.
int parent_of(const fs::path& process) {
  std::ifstream status(process / "status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(line.find(':') + 1));
  }
  return 0;
}

// Where the `mpirun` that started this process has its libraries. OpenMPI 5 says so, though
// Debian's names a folder without them. Else the program or its daemon is among our ancestors.
std::vector<fs::path> folders_of_mpirun() {
  static const std::set<fs::path> kLaunchers{"orterun", "orted", "prte", "prted"};
  std::error_code ignored;
  const char* const stated = std::getenv("OMPI_LIBDIR_LOC");
  if (stated != nullptr && fs::exists(fs::path(stated) / kFile, ignored)) return {stated};
  for (int id = parent_of("/proc/self"); id > 0;) {
    const fs::path process = fs::path("/proc") / std::to_string(id);
    const fs::path program = fs::read_symlink(process / "exe", ignored);
    if (kLaunchers.contains(program.filename())) {
      const fs::path prefix = program.parent_path().parent_path();
      return {prefix / "lib" / DRYPOD_MULTIARCH, prefix / "lib64", prefix / "lib"};
    }
    id = parent_of(process);
  }
  return {};
}

// A machine may have several OpenMPIs, and all ranks need the same. The loader's own search comes
// last, since in conda's Python it covers the environment, and in the `drypod` program it does not.
fs::path choose_file() {
  std::vector<fs::path> folders = folders_of_mpirun();
  if (const auto prefix = conda_environment()) folders.push_back(*prefix / "lib");
  for (const fs::path& folder : folders) {
    if (std::error_code ignored; fs::exists(folder / kFile, ignored)) return folder / kFile;
  }
  return kFile;
}

void load() {
  // A program that makes MPI calls of its own has made the choice.
  if (dlsym(RTLD_DEFAULT, "MPI_Init_thread") != nullptr) return;
  require_launcher();
  const fs::path file = choose_file();
  // OpenMPI's plug-ins expect its symbols in the global scope.
  if (dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    refuse(fmt::format("cannot load OpenMPI: {}", dlerror()));
  }
  log_debug("loaded OpenMPI from {}", file.native());
}

// This searches the global scope, as OpenMPI itself does: a program that links to OpenMPI holds
// copies of its handles, which take the place of the library's.
template <typename Pointer>
void find(Pointer& pointer, const char* name) {
  pointer = reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
  if (pointer == nullptr)
    refuse(fmt::format("this process's MPI is not OpenMPI: it has no {}", name));
}

}  // namespace

Library::Library() {
  load();
  find(byte, "ompi_mpi_byte");
  find(comm_world, "ompi_mpi_comm_world");
  find(errors_are_fatal, "ompi_mpi_errors_are_fatal");
  find(allgather, "MPI_Allgather");
  find(bcast, "MPI_Bcast");
  find(cancel, "MPI_Cancel");
  find(comm_dup, "MPI_Comm_dup");
  find(comm_free, "MPI_Comm_free");
  find(comm_rank, "MPI_Comm_rank");
  find(comm_set_errhandler, "MPI_Comm_set_errhandler");
  find(comm_size, "MPI_Comm_size");
  find(finalize, "MPI_Finalize");
  find(finalized, "MPI_Finalized");
  find(get_count, "MPI_Get_count");
  find(init_thread, "MPI_Init_thread");
  find(initialized, "MPI_Initialized");
  find(iprobe, "MPI_Iprobe");
  find(irecv, "MPI_Irecv");
  find(isend, "MPI_Isend");
  find(issend, "MPI_Issend");
  find(query_thread, "MPI_Query_thread");
  find(request_free, "MPI_Request_free");
  find(test, "MPI_Test");
  find(wait, "MPI_Wait");
}

}  // namespace drypod::transport::mpi
