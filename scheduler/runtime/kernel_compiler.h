#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/call.h"

namespace drypod::scheduler {

// The bytes that buffers may take up on a device. The host device has its machine's memory.
int64_t capacity_of(const Pod& pod, ChipId device);

// Compiles the kernels of one cluster, and validates the work that uses them. Any thread may call
// it. Every method throws InputError at what it refuses.
class KernelCompiler {
 public:
  // `pod` outlives it.
  KernelCompiler(const Pod& pod, devices::RunOptions options);

  // For chips like `chip`; by default, the pod's first of the kernel's family. Equal specs give
  // one kernel, while it has a handle.
  std::shared_ptr<const Kernel> compile(KernelSpec spec, std::optional<ChipId> chip) const;

  void require_device(ChipId device) const;
  void require_own(const Kernel& kernel) const;
  void require_runs_on(const Kernel& kernel, ChipId device) const;
  // These also require that the arrays have the sizes and aliases that the kernel expects.
  void require_valid(const Part& part) const;
  void require_valid(const Call& call) const;
  // Requires distinct chips, which must be of one island if the kernels communicate.
  void require_mesh(std::vector<ChipId> chips, bool communicates) const;

 private:
  Family family_of(ChipId device) const;
  bool suits(ChipId example, ChipId device) const;

  const Pod& pod_;
  std::vector<std::unique_ptr<devices::Device>> devices_;  // by island, and last the host's
  mutable std::mutex mutex_;
  mutable std::multimap<size_t, std::weak_ptr<const Kernel>> kernels_;  // by a hash of the module
  mutable ExecutableId next_id_ = 0;
};

}  // namespace drypod::scheduler
