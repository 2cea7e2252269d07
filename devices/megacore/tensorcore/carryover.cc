#include "drypod/devices/megacore/tensorcore/carryover.h"

#include <cstring>

namespace drypod::megacore {
namespace {

// Calls `visit(semaphore, handle)`. A handle is the low two bytes of an element.
template <typename Visit>
void for_each_handle(const Program& program, const Program::Handles& array,
                     std::span<const Payload> bindings, const Visit& visit) {
  const Payload& binding = bindings[array.binding];
  const int64_t count = program.debug.semaphore_array(array.first).shape.product();
  for (int32_t i = 0; i < count; ++i) {
    visit(array.first + i, binding.data() + i * (std::ssize(binding.bytes()) / count));
  }
}

}  // namespace

template <typename Visit>
void Carryover::for_each_lasting(const Program& program, std::span<const Payload> bindings,
                                 const Visit& visit) {
  if (program.uses_barrier && program.kernel.collective_id) {
    visit(Program::kBarrierSemaphore, barriers_, *program.kernel.collective_id);
  }
  for (const Program::Handles& array : program.handles) {
    for_each_handle(program, array, bindings, [&](int32_t semaphore, const std::byte* element) {
      int16_t handle = 0;
      std::memcpy(&handle, element, sizeof handle);
      visit(semaphore, handles_, handle);
    });
  }
}

void Carryover::begin(int64_t execution, const Program& program,
                      std::span<const Payload> bindings) {
  if (std::exchange(execution_, execution) != execution) barriers_.clear();
  for (const Program::Handles& array : program.handles) {
    if (!array.is_new) continue;
    std::ranges::fill(bindings[array.binding].bytes(), std::byte{0});
    for_each_handle(program, array, bindings, [&](int32_t, std::byte* element) {
      last_handle_ = static_cast<int16_t>(last_handle_ % INT16_MAX + 1);
      handles_.erase(handles_.lower_bound({last_handle_, 0}),
                     handles_.lower_bound({last_handle_ + 1, 0}));
      std::memcpy(element, &last_handle_, sizeof last_handle_);
    });
  }
}

void Carryover::restore(Core& core, std::span<const Payload> bindings) {
  for_each_lasting(core.program(), bindings, [&](int32_t semaphore, Counts& counts, int32_t key) {
    if (Timekeeper* timekeeper = core.witness().timekeeper()) {
      timekeeper->keep(semaphore, &counts == &barriers_ ? -1 - key : key);
    }
    const auto kept = counts.extract({key, core.port().id().core});
    if (!kept) return;
    core.port().semaphores().state(semaphore).count = kept.mapped();
    if (checks::Recorder* recorder = core.witness().recorder()) {
      recorder->carry(semaphore, kept.mapped());
    }
  });
}

void Carryover::save(Core& core, std::span<const Payload> bindings) {
  for_each_lasting(core.program(), bindings, [&](int32_t semaphore, Counts& counts, int32_t key) {
    const int64_t count = core.port().semaphores().state(semaphore).count;
    if (count != 0) counts[{key, core.port().id().core}] += count;
  });
}

}  // namespace drypod::megacore
