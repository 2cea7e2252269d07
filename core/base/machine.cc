#include "drypod/core/base/machine.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace drypod {

int64_t machine_memory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // A container sees its own group at the root, in either version of the interface.
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0) {
    bytes = static_cast<int64_t>(std::min<rlim_t>(bytes, space.rlim_cur));
  }
  return bytes;
}

}  // namespace drypod
