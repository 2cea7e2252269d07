#include "drypod/devices/megacore/chip/chip_state.h"

#include <cstring>

namespace drypod::megacore {
namespace {

// Calls `visit(semaphore, handle)`. A handle is the low two bytes of an element.
template <typename Visit>
void for_each_handle(const Executable& executable, const Executable::Handles& array,
                     std::span<const Payload> bindings, const Visit& visit) {
  const Payload& binding = bindings[array.binding];
  const int64_t count = executable.debug.semaphore_array(array.first).shape.product();
  for (int32_t i = 0; i < count; ++i) {
    visit(array.first + i, binding.data() + i * (std::ssize(binding.bytes()) / count));
  }
}

}  // namespace

template <typename Visit>
void ChipState::for_each_persistent(const Executable& executable, std::span<const Payload> bindings,
                                    const Visit& visit) {
  if (executable.uses_barrier && executable.kernel.collective_id) {
    visit(Executable::kBarrierSemaphore, barriers_, *executable.kernel.collective_id);
  }
  for (const Executable::Handles& array : executable.handles) {
    for_each_handle(executable, array, bindings, [&](int32_t semaphore, const std::byte* element) {
      int16_t handle = 0;
      std::memcpy(&handle, element, sizeof handle);
      visit(semaphore, handles_, handle);
    });
  }
}

void ChipState::begin(int64_t execution, const Executable& executable,
                      std::span<const Payload> bindings) {
  if (std::exchange(execution_, execution) != execution) barriers_.clear();
  for (const Executable::Handles& array : executable.handles) {
    if (!array.is_new) continue;
    std::ranges::fill(bindings[array.binding].bytes(), std::byte{0});
    for_each_handle(executable, array, bindings, [&](int32_t, std::byte* element) {
      last_handle_ = static_cast<int16_t>(last_handle_ % INT16_MAX + 1);
      handles_.erase(last_handle_);
      std::memcpy(element, &last_handle_, sizeof last_handle_);
    });
  }
}

void ChipState::restore(Core& core, std::span<const Payload> bindings) {
  for_each_persistent(core.port().executable(), bindings,
                      [&](int32_t semaphore, Counts& counts, int32_t key) {
                        int64_t& count = core.port().semaphores().state(semaphore).count;
                        if (const auto kept = counts.find(key); kept != counts.end()) {
                          if (const auto own = kept->second.extract(core.port().id()))
                            count = own.mapped();
                          if (kept->second.empty()) counts.erase(kept);
                        }
                        // Handles are positive, so barriers take the negative keys.
                        core.probes().report(&devices::Probe::carry, semaphore,
                                             &counts == &barriers_ ? -1 - key : key, count);
                      });
}

void ChipState::save(Core& core, std::span<const Payload> bindings) {
  for_each_persistent(core.port().executable(), bindings,
                      [&](int32_t semaphore, Counts& counts, int32_t key) {
                        const int64_t count = core.port().semaphores().state(semaphore).count;
                        if (count != 0) counts[key][core.port().id()] += count;
                      });
}

}  // namespace drypod::megacore
