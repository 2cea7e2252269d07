#include "drypod/devices/megacore/chip/timekeeper.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace drypod::megacore {
namespace {

constexpr int64_t kLanes = 128;
// Counters beyond the semaphores: one for XLA's copies, and then two for each window's buffer.
constexpr uint32_t kCopyCounter = 1U << 31;

timing::Counter counter_of(devices::Address semaphore) {
  return {semaphore.owner.chip, semaphore.owner.core, static_cast<uint32_t>(semaphore.index)};
}

// Rows are padded to whole registers.
int64_t bytes_moved(const memory::Ref& ref) {
  Dims shape = ref.shape;
  if (shape.size() >= 2) shape.back() = round_up(shape.back(), kLanes);
  return shape.product() * bit_width(ref.type) / 8;
}

timing::Wait wait_for(const timing::Transfer& transfer) {
  return {.amount = 1, .taken = 1, .counter = transfer.landed.id, .name = transfer.name};
}

}  // namespace

Timekeeper::Timekeeper(const Fabric& fabric, CoreId core)
    : fabric_(fabric),
      program_(fabric.program(core.chip)),
      spec_(*fabric.timing()),
      prices_(fabric.prices(core.chip)),
      core_(core),
      tracer_({core.chip, core.core}),
      semaphore_names_(program_.debug.semaphores.size()),
      buffer_names_(program_.debug.buffers.size()) {
  copy_kept_operands();
}

void Timekeeper::delay(int64_t nanoseconds) {
  spend(1e-9 * static_cast<double>(std::max<int64_t>(nanoseconds, 0)) * spec_.clock_hz);
}

void Timekeeper::signal(devices::Address semaphore, int64_t amount) {
  spend(spec_.tensor_core.dma_issue_cycles);
  tracer_.signal({counter_of(semaphore), static_cast<int32_t>(amount)});
}

void Timekeeper::transfer(const Transfer& transfer) {
  spend(spec_.tensor_core.dma_issue_cycles);
  timing::Transfer traced{
      .from = place_of(core_, transfer.source.buffer),
      .to = place_of(transfer.arrival.semaphore.owner, transfer.destination.buffer),
      .bytes = bytes_moved(transfer.source),
      .landed = counter_of(transfer.arrival.semaphore),
      .landed_amount = transfer.arrival.amount,
      .name = name_of(transfer.source.buffer, transfer.departure ? "remote DMA of " : "DMA of ")};
  if (transfer.departure) {
    traced.sent = counter_of(transfer.departure->semaphore);
    traced.sent_amount = transfer.departure->amount;
  }
  tracer_.transfer(traced);
}

void Timekeeper::wait(int32_t semaphore, int64_t amount, int64_t taken, uint32_t site) {
  const devices::SemaphoreInfo& array = program_.debug.semaphore_array(semaphore);
  std::optional<timing::Name>& name = semaphore_names_[&array - program_.debug.semaphores.data()];
  if (!name) name = tracer_.name(array.name);
  tracer_.wait({amount, taken, static_cast<uint32_t>(semaphore), site, *name});
}

void Timekeeper::keep(int32_t semaphore, int32_t key) {
  tracer_.keep({static_cast<uint32_t>(semaphore), key});
}

void Timekeeper::fetch(const Window& window, const memory::Ref& block) {
  const timing::Transfer transfer = block_transfer(window, block, true);
  if (prefetch_position_ && window.is_doubled) {
    tracer_.insert((*prefetch_position_)++, transfer);
  } else {
    tracer_.transfer(transfer);
  }
  due_.push_back(wait_for(transfer));
}

void Timekeeper::write_back(const Window& window, const memory::Ref& block) {
  const timing::Transfer transfer = block_transfer(window, block, false);
  tracer_.transfer(transfer);
  (window.is_doubled ? due_later_ : due_).push_back(wait_for(transfer));
}

void Timekeeper::start_step() {
  spend(spec_.tensor_core.step_cycles);
  prefetch_position_ = tracer_.position();
  await_blocks(due_);
  std::swap(due_, due_later_);
}

void Timekeeper::drain() {
  await_blocks(due_);
  await_blocks(due_later_);
}

timing::Transfer Timekeeper::block_transfer(const Window& window, const memory::Ref& block,
                                            bool is_fetch) {
  spend(spec_.tensor_core.dma_issue_cycles);
  const timing::Place array = place_of(core_, window.array);
  const timing::Place own{core_.chip, core_.core};
  const uint32_t counter = kCopyCounter + 2 * window.buffer + (is_fetch ? 1 : 2);
  return {.from = is_fetch ? array : own,
          .to = is_fetch ? own : array,
          .bytes = bytes_moved(block),
          .landed = {core_.chip, core_.core, counter},
          .landed_amount = 1,
          .name = name_of(window.buffer, is_fetch ? "fetch of " : "write-back of ")};
}

void Timekeeper::await_blocks(std::vector<timing::Wait>& waits) {
  for (const timing::Wait& wait : waits) tracer_.wait(wait);
  waits.clear();
}

// XLA makes these before the kernel, and here each core waits for its share of them.
void Timekeeper::copy_kept_operands() {
  for (const auto& [operand, result] : program_.kernel.aliases) {
    const ArraySpec& array = program_.kernel.array(operand);
    if (!array.is_copied) continue;
    const timing::Transfer copy{
        .from = {core_.chip},
        .to = {core_.chip},
        .bytes = array.bytes() / fabric_.cores_per_chip(),
        .landed = {core_.chip, core_.core, kCopyCounter},
        .landed_amount = 1,
        .name = tracer_.name("XLA's copy of an operand that is not donated")};
    tracer_.transfer(copy);
    tracer_.wait(wait_for(copy));
  }
}

timing::Place Timekeeper::place_of(CoreId core, int32_t buffer) const {
  const Program& owner = core.chip == core_.chip ? program_ : fabric_.program(core.chip);
  const std::optional<int> binding = owner.placements[buffer].binding;
  const bool is_on_core =
      binding ? owner.kernel.array(*binding).on_core : owner.debug.buffers[buffer].per_core;
  return {core.chip, is_on_core ? core.core : timing::kMainMemory};
}

timing::Name Timekeeper::name_of(int32_t buffer, const char* prefix) {
  std::vector<BufferName>& known = buffer_names_[buffer];
  const auto entry = std::ranges::find(known, prefix, &BufferName::prefix);
  if (entry != known.end()) return entry->name;
  known.push_back({prefix, tracer_.name(prefix + program_.debug.buffers[buffer].name)});
  return known.back().name;
}

void Timekeeper::spend(double cycles) { tracer_.work({.cycles = std::llround(cycles)}); }

}  // namespace drypod::megacore
