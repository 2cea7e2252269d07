#pragma once

#include <memory>

#include "drypod/core/base/ids.h"
#include "drypod/core/kernel/kernel_spec.h"

namespace drypod::devices {

struct DebugInfo;

// A compiled kernel, with a program for each kind of core that it uses. It is immutable, so any
// number of runs and threads may share it.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual const KernelSpec& spec() const = 0;
  virtual const DebugInfo& debug_info() const = 0;
  // Whether every chip of the mesh has entered the kernel before any of them acts.
  virtual bool starts_with_barrier() const = 0;
};

// A chip of a dispatch, and what it runs.
struct MeshMember {
  ChipId chip;
  std::shared_ptr<const Executable> executable;
};

}  // namespace drypod::devices
