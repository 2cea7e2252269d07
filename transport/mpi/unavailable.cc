#include "drypod/core/base/error.h"
#include "drypod/transport/mpi/factory.h"

namespace drypod::transport {

std::unique_ptr<Transport> make_mpi(const MpiOptions& /*options*/) {
  throw InputError(
      "this drypod was built without MPI; install OpenMPI (on Debian, libopenmpi-dev and "
      "openmpi-bin) and build again with -DDRYPOD_WITH_MPI=ON");
}

}  // namespace drypod::transport
