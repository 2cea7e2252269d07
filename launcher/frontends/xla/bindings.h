#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drypod/core/base/payload.h"
#include "drypod/core/kernel/kernel_spec.h"

namespace drypod::launcher {

// XLA's buffers as a kernel's bindings. Most are borrowed as they are. XLA packs types narrower
// than a byte, lowest bits first, so those are copied.
class Bindings {
 public:
  // Takes one buffer for each operand, then each result. The buffers must outlive this object.
  Bindings(const KernelSpec& kernel, std::span<std::byte* const> buffers);

  const std::vector<Payload>& payloads() const { return payloads_; }
  // Packs the copied results into XLA's buffers. Call it once the kernel has run, on any thread.
  void write_results() const;

 private:
  struct Packed {
    int bits;
    Payload elements;
    std::byte* buffer;
  };

  std::vector<Payload> payloads_;
  std::vector<Packed> packed_results_;
};

}  // namespace drypod::launcher
