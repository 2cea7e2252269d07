#include "drypod/transport/mpi/launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "drypod/core/base/error.h"
#include "drypod/transport/mpi/factory.h"

namespace drypod::transport {
namespace {

struct Place {
  int rank;
  int size;
  bool is_of_mpich = false;
};

std::optional<int> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  const char* end = text + std::strlen(text);
  int number = 0;
  const auto [stop, error] = std::from_chars(text, end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

std::optional<Place> place_in(const char* rank_variable, const char* size_variable) {
  const std::optional<int> rank = number_in(rank_variable);
  const std::optional<int> size = number_in(size_variable);
  if (!rank || !size || *rank < 0 || *rank >= *size) return std::nullopt;
  return Place{*rank, *size};
}

// Differs between launches, so that a rank may start a job of its own.
std::string launch_name() {
  std::string name;
  for (const char* variable : {"PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID"}) {
    const char* const value = std::getenv(variable);
    name += fmt::format("{}/", value != nullptr ? value : "");
  }
  return name;
}

std::string own_claim() { return launch_name() + std::to_string(getpid()); }

std::optional<Place> launched_place() {
  if (const char* const claim = std::getenv(kRankClaimVariable);
      claim != nullptr && std::string_view(claim).starts_with(launch_name()) &&
      claim != own_claim()) {
    return std::nullopt;
  }
  // Inside a Slurm job, `mpirun` starts its daemons with `srun`, so its own variables come first.
  if (const auto place = place_in("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) return place;
  // MPICH's `mpirun`, which Intel's MPI shares, counts too, or each rank would run the whole job
  // alone. `srun --mpi=pmi2` sets the same rank and size, but not MPI_LOCALNRANKS.
  if (const auto place = place_in("PMI_RANK", "PMI_SIZE"); place && number_in("MPI_LOCALNRANKS")) {
    return Place{place->rank, place->size, /*is_of_mpich=*/true};
  }
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, but only `srun` sets the size of a step.
  return place_in("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
}

}  // namespace

void mpi::require_launcher() {
  const std::optional<Place> place = launched_place();
  // On its own, MPI would start a daemon to make a job of one.
  if (!place) throw InputError("the MPI transport must run under mpirun or srun");
  if (place->is_of_mpich) {
    throw InputError(
        "this is the mpirun of MPICH or of an MPI based on it; use OpenMPI's, or use --hosts or "
        "--listen, which need no MPI");
  }
}

void claim_launched_rank() { setenv(kRankClaimVariable, own_claim().c_str(), /*replace=*/1); }

std::optional<int> launched_mpi_rank() {
  const std::optional<Place> place = launched_place();
  return place ? std::optional(place->rank) : std::nullopt;
}

int launched_mpi_size() {
  const std::optional<Place> place = launched_place();
  return place ? place->size : 1;
}

}  // namespace drypod::transport
