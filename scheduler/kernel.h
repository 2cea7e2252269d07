#pragma once

#include <memory>

#include "drypod/core/base/ids.h"
#include "drypod/devices/interface/executable.h"

namespace drypod::scheduler {

class KernelCompiler;

// A compiled kernel. It runs only on the cluster that compiled it, whose workers forget it some
// time after its last handle is gone. Immutable, so any thread may use it.
struct Kernel {
  std::shared_ptr<const devices::Executable> executable;
  const KernelCompiler* compiler = nullptr;
  ExecutableId id = 0;
  ChipId example_chip = 0;  // of the kind that it was compiled for

  const KernelSpec& spec() const { return executable->spec(); }
};

}  // namespace drypod::scheduler
