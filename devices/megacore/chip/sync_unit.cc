#include "drypod/devices/megacore/chip/sync_unit.h"

#include <fmt/format.h>

#include <utility>

namespace drypod::megacore {

using memory::Ref;

void SyncUnit::signal(const Ref& semaphore, int64_t amount, Destination to) {
  const devices::Address address = resolve(to, index_of(semaphore, "signals"), nullptr);
  if (rehearsal_ != nullptr) return rehearsal_->push_back(address);
  note_progress();
  if (checks::Recorder* recorder = witness_.recorder()) {
    recorder->signal(address, amount, witness_.site());
  }
  if (Timekeeper* timekeeper = witness_.timekeeper()) timekeeper->signal(address, amount);
  fabric_.signal(address, amount, {port_.id(), witness_.site()});
}

void SyncUnit::start_dma(const Ref& source, const Ref* sent, const Ref& target, const Ref& landed,
                         Destination to) {
  witness_.check_bounds(source, "starts a DMA from");
  witness_.check_bounds(target, "starts a DMA to");
  if (source.shape.product() != target.shape.product()) {
    witness_.halt(FindingKind::kOutOfBounds, "a DMA's source and destination differ in size",
                  fmt::format("copies [{}] to [{}]", fmt::join(source.shape, ", "),
                              fmt::join(target.shape, ", ")));
  }
  Transfer transfer{.source = source,
                    .destination = target,
                    .arrival = {resolve(to, index_of(landed, "starts a DMA on"), &target),
                                amount_for(landed, target)},
                    .site = witness_.site()};
  if (sent != nullptr) {
    transfer.departure = {{port_.id(), index_of(*sent, "starts a DMA on")},
                          amount_for(*sent, source)};
  }
  if (rehearsal_ != nullptr) {
    if (to.is_remote()) rehearsal_->push_back(transfer.arrival.semaphore);
    return;
  }
  note_progress();
  witness_.transfer(transfer);
  dma_.start(transfer);
}

bool SyncUnit::wait(const Ref& semaphore, int64_t amount) {
  const int32_t index = index_of(semaphore, "waits on");
  if (rehearsal_ != nullptr) return true;
  if (!port_.semaphores().try_take(index, amount, witness_.site())) {
    wait_ = {index, amount, witness_.site()};
    return false;
  }
  note_progress();
  if (checks::Recorder* recorder = witness_.recorder()) {
    recorder->wait(index, amount, witness_.site());
  }
  if (Timekeeper* timekeeper = witness_.timekeeper()) {
    timekeeper->wait(index, amount, amount, witness_.site());
  }
  return true;
}

bool SyncUnit::wait_for_dma(const Ref& semaphore, const Ref& data) {
  return wait(semaphore, amount_for(semaphore, data));
}

// A core that comes back to a read in the same state, with no signal since, always will.
std::optional<int64_t> SyncUnit::read(const Ref& semaphore, size_t pc,
                                      const std::vector<int32_t>& state) {
  const int32_t index = index_of(semaphore, "reads");
  Semaphores& semaphores = port_.semaphores();
  if (poll_.pc == pc && poll_.state == state && semaphores.wait_for_change(poll_.version)) {
    wait_ = {index, std::nullopt, witness_.site()};
    return std::nullopt;
  }
  const bool has_looped = std::exchange(last_read_pc_, pc) >= pc;
  if (has_looped) poll_ = {pc, semaphores.version(), state};
  const int64_t count = semaphores.read(index);
  if (checks::Recorder* recorder = witness_.recorder()) {
    recorder->read(index, count, witness_.site());
  }
  if (Timekeeper* timekeeper = witness_.timekeeper()) {
    timekeeper->wait(index, count, 0, witness_.site());
  }
  return count;
}

devices::BlockedCore SyncUnit::describe_wait() const {
  const devices::DebugInfo& kernel = port_.program().debug;
  const std::string name = kernel.semaphore_name(wait_.semaphore);
  const std::string held =
      kernel.semaphore_amount(wait_.semaphore, port_.semaphores().read(wait_.semaphore));
  const std::string action =
      wait_.amount
          ? fmt::format("waits for {} on {}, which holds {}",
                        kernel.semaphore_amount(wait_.semaphore, *wait_.amount), name, held)
          : fmt::format("polls {}, which stays at {}", name, held);
  return {.wait = {port_.id().chip, port_.id().core, action, kernel.sites[wait_.site]},
          .semaphore = {port_.id(), wait_.semaphore}};
}

int32_t SyncUnit::index_of(const Ref& semaphore, std::string_view verb) {
  const devices::SemaphoreInfo& array = port_.program().debug.semaphores[semaphore.buffer];
  if (!semaphore.in_bounds()) witness_.halt_out_of_bounds(semaphore.violation, verb, array.name);
  if (semaphore.valid.product() == 0) witness_.halt_out_of_bounds({0, 0, 1, 0}, verb, array.name);
  return array.first + static_cast<int32_t>(semaphore.offset / storage_bytes(semaphore.stored));
}

// A regular semaphore counts transfers.
int64_t SyncUnit::amount_for(const Ref& semaphore, const Ref& data) const {
  return port_.program().debug.semaphores[semaphore.buffer].counts_bytes ? data.bytes() : 1;
}

devices::Address SyncUnit::resolve(Destination to, int32_t semaphore, const Ref* target) {
  const char* const verb = target != nullptr ? "starts a remote DMA to" : "signals";
  CoreId core = port_.id();
  if (to.device) {
    const devices::Launch& launch = fabric_.launch();
    const int64_t position = int64_t{*to.device} - launch.first_position;
    if (position < 0 || position >= std::ssize(launch.mesh)) {
      witness_.halt(FindingKind::kBadDevice,
                    fmt::format("there is no such device in a mesh of {}", launch.mesh.size()),
                    fmt::format("{} device {}", verb, *to.device),
                    "a device id is a position in the mesh; wrap it with lax.rem");
    }
    core.chip = launch.mesh[position].chip;
  }
  if (to.core) {
    if (*to.core < 0 || *to.core >= fabric_.cores_per_chip()) {
      witness_.halt(FindingKind::kBadDevice,
                    fmt::format("there is no such core: a {} device has {}", fabric_.chip().name,
                                fabric_.chip().cores_per_device),
                    fmt::format("{} core {}", verb, *to.core), "cores are numbered from 0");
    }
    core.core = *to.core;
  }
  if (fabric_.has_several_kernels() && !has_target(fabric_.program(core.chip), semaphore, target)) {
    witness_.halt(FindingKind::kOutOfBounds, "the target's kernel has no such buffer or semaphore",
                  fmt::format("{} chip {}", verb, core.chip),
                  "kernels that talk to each other need the same arguments and scratch");
  }
  return {core, semaphore};
}

}  // namespace drypod::megacore
