#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore::verifier {

// A buffer, or an array of semaphores, that the chip holds for a kernel.
struct Allocation {
  std::string name;
  mosaic::Type type;
  int copies = 1;
  int64_t size = 0;  // of all copies: in bytes with their padding, or in semaphores
  uint32_t site = 0;
  std::optional<int> binding;  // of the array that it is a window on
  int64_t operand = 0;         // of a window: its place among the kernel's references
};

// What one core holds in one memory, where it holds the most. Scopes that are not open together
// share their memory, and so do the groups of a union.
struct Footprint {
  std::vector<Allocation> allocations;
  int64_t size = 0;

  void add(Allocation allocation);
  void add(const Footprint& other);
};

// Takes an entry function that has not been rewritten. It leaves out what XLA keeps on the core
// between kernels. Throws InputError.
Footprint footprint_of(const mosaic::Module& module, const mosaic::Op& entry, CoreKind kind,
                       const KernelSpec& kernel, mosaic::Space space);

}  // namespace drypod::megacore::verifier
