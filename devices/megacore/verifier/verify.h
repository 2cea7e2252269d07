#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/devices/megacore/verifier/rules.h"

// Says what a TPU's own compiler would say of a kernel. docs/compiling.md describes it.
namespace drypod::megacore::verifier {

struct CompilerSettings {
  JaxVersion jax = {};
  // From --xla_tpu_scoped_vmem_limit_kib. A kernel's own limit overrides it.
  std::optional<int64_t> scoped_vmem_bytes;
};

// Of the kernel's TensorCore program, or of its vector subcores if it has none.
struct VmemUse {
  int64_t buffer_bytes = 0;
  int64_t spill_bytes = 0;  // an estimate
  int64_t limit_bytes = 0;
};

struct Verdict {
  std::vector<Finding> findings;  // the kernel is refused if one is an error
  VmemUse vmem;
};

// Runs nothing. Thread-safe. Throws InputError if the module is malformed.
Verdict verify_kernel(const KernelSpec& kernel, const ChipSpec& chip,
                      const CompilerSettings& settings);

}  // namespace drypod::megacore::verifier
