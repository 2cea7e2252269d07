#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "drypod/scheduler/call.h"

namespace drypod::launcher {

// `json` is a drypod.proto.Kernel. Throws InputError.
KernelSpec parse_kernel(const std::string& json);

// Compiles a kernel once, however many calls of it are alive. Thread-safe.
class KernelCache {
 public:
  // Takes what `parse_kernel` does. Throws InputError.
  std::shared_ptr<const scheduler::Kernel> get(const scheduler::CallSink& calls, std::string json);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const scheduler::Kernel>> kernels_;
};

}  // namespace drypod::launcher
