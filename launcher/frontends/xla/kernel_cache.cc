#include "drypod/launcher/frontends/xla/kernel_cache.h"

#include <google/protobuf/util/json_util.h>

#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/kernel/messages.h"

namespace drypod::launcher {

KernelSpec parse_kernel(const std::string& json) {
  proto::Kernel message;
  if (const auto status = google::protobuf::util::JsonStringToMessage(json, &message);
      !status.ok()) {
    throw InputError("cannot read a kernel's description: " + status.ToString());
  }
  return from_proto(message);
}

std::shared_ptr<const scheduler::Kernel> KernelCache::get(const scheduler::CallSink& calls,
                                                          std::string json) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(kernels_, [](const auto& entry) { return entry.second.expired(); });
  const auto known = kernels_.find(json);
  std::shared_ptr<const scheduler::Kernel> kernel =
      known != kernels_.end() ? known->second.lock() : nullptr;
  if (kernel) return kernel;

  kernel = calls.compile(parse_kernel(json));
  kernels_[std::move(json)] = kernel;
  return kernel;
}

}  // namespace drypod::launcher
