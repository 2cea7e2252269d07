#include "drypod/devices/megacore/chip/sync_unit.h"

#include <fmt/format.h>

#include <utility>

namespace drypod::megacore {

using devices::Probe;
using memory::Ref;

void SyncUnit::signal(const Ref& semaphore, int64_t amount, Destination to) {
  const devices::Address address = resolve(to, index_of(semaphore, "signals"), nullptr);
  if (lookahead_ != nullptr) return lookahead_->push_back(address);
  note_progress();
  probes_.report(&Probe::signal, address, amount, faults_.site());
  fabric_.signal(address, amount, {port_.id(), faults_.site()});
}

void SyncUnit::start_dma(const Ref& source, const Ref* sent, const Ref& target, const Ref& landed,
                         Destination to) {
  faults_.check_bounds(source, "starts a DMA from");
  faults_.check_bounds(target, "starts a DMA to");
  if (source.shape.product() != target.shape.product()) {
    faults_.halt(FindingKind::kOutOfBounds, "a DMA's source and destination differ in size",
                 fmt::format("copies [{}] to [{}]", fmt::join(source.shape, ", "),
                             fmt::join(target.shape, ", ")));
  }
  const devices::Address arrival = resolve(to, index_of(landed, "starts a DMA on"), &target);
  devices::Dma dma{.source = {port_.id(), source},
                   .destination = {arrival.owner, target},
                   .arrival = {arrival, amount_for(landed, target)},
                   .site = faults_.site()};
  if (sent != nullptr) {
    dma.departure = {{port_.id(), index_of(*sent, "starts a DMA on")}, amount_for(*sent, source)};
  }
  if (lookahead_ != nullptr) {
    if (to.is_remote()) lookahead_->push_back(arrival);
    return;
  }
  note_progress();
  faults_.note_write(target.buffer);
  probes_.report(&Probe::transfer, dma);
  dma_.start(dma);
}

bool SyncUnit::wait(const Ref& semaphore, int64_t amount) {
  const int32_t index = index_of(semaphore, "waits on");
  if (lookahead_ != nullptr) return true;
  if (!port_.semaphores().try_take(index, amount, faults_.site())) {
    wait_ = {index, amount, faults_.site()};
    return false;
  }
  note_progress();
  probes_.report(&Probe::wait, {index, amount, amount, faults_.site()});
  return true;
}

// Detects a polling loop. At the same instruction, with the same scalars and no signal since, the
// core can only repeat itself. It is then blocked until a signal arrives, so that the deadlock
// check sees it.
std::optional<int64_t> SyncUnit::read(const Ref& semaphore, size_t pc,
                                      const std::vector<int32_t>& state) {
  const int32_t index = index_of(semaphore, "reads");
  Semaphores& semaphores = port_.semaphores();
  if (poll_.pc == pc && poll_.state == state && semaphores.wait_for_change(poll_.version)) {
    wait_ = {index, std::nullopt, faults_.site()};
    return std::nullopt;
  }
  const bool has_looped = std::exchange(last_read_pc_, pc) >= pc;
  if (has_looped) poll_ = {pc, semaphores.version(), state};
  const int64_t count = semaphores.read(index);
  probes_.report(&Probe::wait, {index, count, std::nullopt, faults_.site()});
  return count;
}

devices::BlockedCore SyncUnit::describe_wait() const {
  const devices::DebugInfo& kernel = port_.executable().debug;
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
  const devices::SemaphoreInfo& array = port_.executable().debug.semaphores[semaphore.buffer];
  if (!semaphore.in_bounds()) faults_.halt_out_of_bounds(semaphore.violation, verb, array.name);
  if (semaphore.valid.product() == 0) faults_.halt_out_of_bounds({0, 0, 1, 0}, verb, array.name);
  return array.first + static_cast<int32_t>(semaphore.offset / storage_bytes(semaphore.stored));
}

int64_t SyncUnit::amount_for(const Ref& semaphore, const Ref& data) const {
  return port_.executable().debug.semaphores[semaphore.buffer].counts_bytes ? data.bytes() : 1;
}

devices::Address SyncUnit::resolve(Destination to, int32_t semaphore, const Ref* target) {
  const char* const verb = target != nullptr ? "starts a remote DMA to" : "signals";
  CoreId core = port_.id();
  if (to.device) {
    const devices::Launch& launch = fabric_.launch();
    const int64_t position = int64_t{*to.device} - launch.first_position;
    if (position < 0 || position >= std::ssize(launch.mesh)) {
      faults_.halt(FindingKind::kBadDevice,
                   fmt::format("there is no such device in a mesh of {}", launch.mesh.size()),
                   fmt::format("{} device {}", verb, *to.device),
                   "a device id is a position in the mesh; wrap it with lax.rem");
    }
    core.chip = launch.mesh[position].chip;
  }
  if (to.core) {
    if (*to.core < 0 || *to.core >= fabric_.count(core.kind).cores) {
      faults_.halt(FindingKind::kBadDevice,
                   fmt::format("there is no such core: a {} device has {}", fabric_.chip().name,
                               fabric_.chip().cores_per_device),
                   fmt::format("{} core {}", verb, *to.core), "cores are numbered from 0");
    }
    core.core = *to.core;
  }
  if (fabric_.has_several_kernels() &&
      !has_target(fabric_.executable(core.chip), semaphore, target)) {
    faults_.halt(FindingKind::kOutOfBounds, "the target's kernel has no such buffer or semaphore",
                 fmt::format("{} chip {}", verb, core.chip),
                 "kernels that talk to each other need the same arguments and scratch");
  }
  return {core, semaphore};
}

}  // namespace drypod::megacore
