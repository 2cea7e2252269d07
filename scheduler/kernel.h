#pragma once

#include <memory>

#include "drypod/core/base/ids.h"
#include "drypod/devices/interface/device.h"

namespace drypod::scheduler {

class Compiler;

// A compiled kernel, good on one cluster while that lives. Workers forget it some time after its
// last handle is gone.
struct Kernel {
  std::shared_ptr<const devices::Executable> executable;
  const Compiler* compiler = nullptr;
  ExecutableId id = 0;
  ChipId example_chip = 0;  // of the kind that it was compiled for

  const KernelSpec& spec() const { return executable->spec(); }
};

}  // namespace drypod::scheduler
