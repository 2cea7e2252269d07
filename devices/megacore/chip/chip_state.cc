#include "drypod/devices/megacore/chip/chip_state.h"

#include <cstring>
#include <utility>

namespace drypod::megacore {
namespace {

OpenTransfers::Handles handles_among(std::span<const ChipState::Persistent> semaphores) {
  OpenTransfers::Handles handles;
  for (const auto& [semaphore, is_barrier, id] : semaphores) {
    if (!is_barrier) handles[semaphore] = id;
  }
  return handles;
}

}  // namespace

std::vector<ChipState::Persistent> ChipState::begin(int64_t execution, const Executable& executable,
                                                    std::span<const Payload> bindings) {
  if (std::exchange(execution_, execution) != execution) {
    barriers_.clear();
    transfers_.clear();
    copies_.clear();
  }
  std::vector<Persistent> semaphores;
  if (executable.uses_barrier && executable.kernel.collective_id) {
    semaphores.push_back({Executable::kBarrierSemaphore, true, *executable.kernel.collective_id});
  }
  for (const Executable::Handles& array : executable.handles) {
    const std::span<std::byte> bytes = bindings[array.binding].bytes();
    const int64_t count = executable.debug.semaphore_array(array.first).shape.product();
    if (array.is_new) std::ranges::fill(bytes, std::byte{0});
    for (int32_t i = 0; i < count; ++i) {
      // A handle is the low two bytes of an element.
      std::byte* const element = bytes.data() + i * (std::ssize(bytes) / count);
      if (array.is_new) {
        last_handle_ = static_cast<int16_t>(last_handle_ % INT16_MAX + 1);
        handles_.erase(last_handle_);
        std::memcpy(element, &last_handle_, sizeof last_handle_);
      }
      int16_t handle = 0;
      std::memcpy(&handle, element, sizeof handle);
      semaphores.push_back({array.first + i, false, handle});
    }
  }
  return semaphores;
}

void ChipState::restore(const devices::Launch::Local& chip, std::span<Core* const> cores,
                        std::span<const Persistent> semaphores) {
  copies_.restore(chip, cores);
  transfers_.watch(chip, cores, handles_among(semaphores));
  for (Core* const core : cores) restore_counts(*core, semaphores);
}

void ChipState::save(const devices::Launch::Local& chip, std::span<Core* const> cores,
                     std::span<const Persistent> semaphores) {
  copies_.save(chip, cores);
  if (cores.front()->fabric().is_checked())
    transfers_.update(chip, cores, handles_among(semaphores));
  for (Core* const core : cores) save_counts(*core, semaphores);
}

void ChipState::restore_counts(Core& core, std::span<const Persistent> semaphores) {
  for (const auto& [semaphore, is_barrier, id] : semaphores) {
    Counts& counts = is_barrier ? barriers_ : handles_;
    int64_t& count = core.port().semaphores().state(semaphore).count;
    if (const auto kept = counts.find(id); kept != counts.end()) {
      if (const auto own = kept->second.extract(core.port().id())) count = own.mapped();
      if (kept->second.empty()) counts.erase(kept);
    }
    // Handles are positive, so barriers take the negative keys.
    core.probes().report(&devices::Probe::carry, semaphore, is_barrier ? -1 - id : id, count);
  }
}

void ChipState::save_counts(Core& core, std::span<const Persistent> semaphores) {
  for (const auto& [semaphore, is_barrier, id] : semaphores) {
    const int64_t count = core.port().semaphores().state(semaphore).count;
    if (count != 0) (is_barrier ? barriers_ : handles_)[id][core.port().id()] += count;
  }
}

}  // namespace drypod::megacore
