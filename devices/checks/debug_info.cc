#include "devices/checks/debug_info.h"

#include <fmt/format.h>

#include <algorithm>

namespace drypod::checks {

int32_t DebugInfo::semaphore_count() const {
  if (semaphores.empty()) return 0;
  return semaphores.back().first + static_cast<int32_t>(semaphores.back().shape.product());
}

const SemaphoreInfo& DebugInfo::semaphore_array(int32_t semaphore) const {
  const auto after = std::ranges::upper_bound(semaphores, semaphore, {}, &SemaphoreInfo::first);
  return semaphores.at(after - semaphores.begin() - 1);
}

std::string DebugInfo::semaphore_name(int32_t semaphore) const {
  const SemaphoreInfo& array = semaphore_array(semaphore);
  if (array.shape.empty()) return array.name;
  return fmt::format("{}[{}]", array.name,
                     fmt::join(unravel(semaphore - array.first, array.shape), ", "));
}

std::string DebugInfo::semaphore_amount(int32_t semaphore, int64_t amount) const {
  return fmt::format("{}{}", amount, semaphore_array(semaphore).counts_bytes ? " bytes" : "");
}

std::string DebugInfo::slice_name(int32_t buffer, const Region& region) const {
  const BufferInfo& info = buffers.at(buffer);
  if (region.empty() || info.shape.empty() || info.bytes() == 0) return info.name;
  const int element = storage_bytes(info.type);
  const Dims strides = dense_strides(info.shape, element);
  Dims first = unravel(region.offset / element, info.shape);
  Dims last = unravel((region.end() - 1) / element, info.shape);

  std::vector<std::string> parts;
  for (int d = 0; d < info.shape.size(); ++d) {
    const bool run_wraps =
        region.offset / strides[d] % info.shape[d] + region.run / strides[d] > info.shape[d];
    if (first[d] > last[d] || run_wraps) {
      first[d] = 0;
      last[d] = info.shape[d] - 1;
    }
    std::string part = fmt::format("{}:{}", first[d], last[d] + 1);
    for (const int64_t stride : region.strides) {
      const int64_t step = stride / strides[d];
      const bool skips = stride % strides[d] == 0 && step > 1 && step < info.shape[d];
      if (skips && region.run <= strides[d]) part += fmt::format(":{}", step);
    }
    if (first[d] == last[d] && d + 2 < info.shape.size()) part = fmt::to_string(first[d]);
    parts.push_back(part);
  }
  return fmt::format("{}[{}]", info.name, fmt::join(parts, ", "));
}

}  // namespace drypod::checks
