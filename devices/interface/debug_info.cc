#include "drypod/devices/interface/debug_info.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace drypod::devices {

bool DebugInfo::are_alike(CoreId a, CoreId b) const {
  const UnusedIndices& unused = unused_indices[static_cast<int>(a.kind)];
  return a != b && a.chip == b.chip && a.kind == b.kind && (a.core == b.core || unused.core) &&
         (a.subcore == b.subcore || unused.subcore);
}

std::string DebugInfo::place_in_mesh(int64_t position) const {
  std::vector<std::string> parts(mesh.size());
  for (size_t axis = mesh.size(); axis-- > 0;) {
    const auto& [name, size] = mesh[axis];
    parts[axis] = fmt::format("{}={}", name, position % size);
    position /= size;
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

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

std::string BufferInfo::slice_name(const Region& region) const {
  if (region.empty() || shape.empty() || bytes() == 0) return name;
  const int element = storage_bytes(type);
  const int rank = shape.size();
  const Dims origin = unravel(region.offset / element, shape);
  Dims low = origin;
  Dims high = origin;
  Dims steps = Dims::filled(rank, 0);
  region.for_each_run([&](int64_t offset) {
    const Dims first = unravel(offset / element, shape);
    const Dims last = unravel((offset + region.run - 1) / element, shape);
    bool wraps = false;  // the run crosses from one index of an outer dimension to the next
    for (int d = 0; d < rank; ++d) {
      low[d] = wraps ? 0 : std::min(low[d], first[d]);
      high[d] = wraps ? shape[d] - 1 : std::max(high[d], last[d]);
      wraps |= first[d] != last[d];
      steps[d] = wraps ? 1 : std::gcd(steps[d], first[d] - origin[d]);
    }
  });

  std::vector<std::string> parts;
  for (int d = 0; d < rank; ++d) {
    if (low[d] == high[d] && d + 2 < rank) {
      parts.push_back(fmt::to_string(low[d]));
    } else {
      parts.push_back(fmt::format("{}:{}", low[d], high[d] + 1));
      if (steps[d] > 1) parts.back() += fmt::format(":{}", steps[d]);
    }
  }
  return fmt::format("{}[{}]", name, fmt::join(parts, ", "));
}

}  // namespace drypod::devices
