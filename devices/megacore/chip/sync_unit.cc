#include "drypod/devices/megacore/chip/sync_unit.h"

#include <fmt/format.h>

#include <utility>

#include "drypod/devices/megacore/chip/subcore_dmas.h"

namespace drypod::megacore {

using devices::Probe;
using memory::Ref;

namespace {

// A core that would wait for ever in a loop must still be found.
constexpr size_t kMostLoans = 1024;

// Cuts a DMA down to the elements that exist at both ends.
void keep_in_bounds(Ref& source, Ref& target) {
  const bool has_some =
      source.shape == target.shape && source.existing_part() && target.existing_part();
  const Dims source_start = source.existing_start();
  const Dims target_start = target.existing_start();
  for (int d = 0; has_some && d < source.shape.size(); ++d) {
    const int64_t first = std::max(source_start[d], target_start[d]);
    const int64_t size = std::max<int64_t>(std::min(source.valid[d], target.valid[d]) - first, 0);
    source.slice(d, first, size);
    target.slice(d, first, size);
  }
  if (has_some && source.in_bounds() && target.in_bounds()) return;
  source = Ref::whole(source.buffer, source.stored, {0});
  target = Ref::whole(target.buffer, target.stored, {0});
}

}  // namespace

void SyncUnit::signal(const Ref& semaphore, int64_t amount, Destination to) {
  const devices::Address address = resolve(to, index_of(semaphore, "signals"), nullptr);
  if (lookahead_ != nullptr) return lookahead_->push_back(address);
  note_progress();
  probes_.report(&Probe::signal, address, amount, faults_.site());
  fabric_.signal(address, amount, {port_.id(), faults_.site()}, stamp());
}

void SyncUnit::start_dma(const Ref& source, const Ref* sent, const Ref& target, const Ref& landed,
                         Destination to) {
  if (!source.in_bounds()) faults_.report_overrun(source, "starts a DMA from");
  if (!target.in_bounds()) faults_.report_overrun(target, "starts a DMA to");
  if (source.shape.product() != target.shape.product()) {
    faults_.halt(FindingKind::kOutOfBounds, "a DMA's source and destination differ in size",
                 fmt::format("copies [{}] to [{}]", fmt::join(source.shape, ", "),
                             fmt::join(target.shape, ", ")));
  }
  devices::Dma dma{.source = {port_.id(), source},
                   .destination = {{}, target},
                   .site = faults_.site(),
                   .is_push = !to.is_remote()};
  if (!source.in_bounds() || !target.in_bounds())
    keep_in_bounds(dma.source.ref, dma.destination.ref);
  const devices::Address arrival =
      resolve(to, index_of(landed, "starts a DMA on"), &dma.destination.ref);
  dma.destination.core = arrival.owner;
  dma.arrival = {arrival, amount_for(landed, target)};
  if (sent != nullptr) {
    dma.departure = {{port_.id(), index_of(*sent, "starts a DMA on")}, amount_for(*sent, source)};
  }
  if (lookahead_ != nullptr) {
    if (to.is_remote()) lookahead_->push_back(arrival);
    return;
  }
  if (landed.buffer == port_.executable().push_semaphore) pushed_ += dma.arrival.amount;
  if (port_.id().kind != CoreKind::kMain && fabric_.is_checked())
    check_granules(dma, fabric_, faults_);
  start(dma);
}

void SyncUnit::start_indirect_dma(const Ref& source, const Ref& target, const Ref& landed,
                                  devices::Indirection indirection,
                                  std::optional<int32_t> ignored) {
  if (lookahead_ != nullptr) return;
  const Ref& dense = indirection.is_scatter ? source : target;
  devices::Dma dma{
      .source = {port_.id(), source},
      .destination = {port_.id(), target},
      .arrival = {{port_.id(), index_of(landed, "starts a DMA on")}, amount_for(landed, dense)},
      .site = faults_.site()};
  choose_rows(dma, indirection, ignored, fabric_, faults_);
  dma.indirection = std::make_shared<devices::Indirection>(std::move(indirection));
  start(dma);
}

void SyncUnit::start(devices::Dma& dma) {
  note_progress();
  if (dma.destination.ref.shape.product() > 0) faults_.note_write(dma.destination.ref.buffer);
  probes_.report(&Probe::transfer, dma);
  dma.stamp = stamp();
  dma_.start(dma);
}

bool SyncUnit::wait_for_pushes(const Ref& semaphore) {
  if (pushed_ > 0 && !wait(semaphore, pushed_)) return false;
  pushed_ = 0;
  return true;
}

bool SyncUnit::wait(const Ref& semaphore, int64_t amount) {
  const int32_t index = index_of(semaphore, "waits on");
  if (lookahead_ != nullptr) return true;
  const bool borrows = std::exchange(borrows_, false);
  if (!port_.semaphores().try_take(index, amount, faults_.site())) {
    wait_ = {index, amount, faults_.site()};
    if (!borrows) return false;
    take_loan(index, amount);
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
  const std::optional<int32_t> barrier = port_.executable().subcore_barrier;
  const bool is_barrier = barrier && kernel.semaphores[*barrier].first == wait_.semaphore;
  Site site = site_on(port_.id(), action, kernel.sites[wait_.site]);
  site.witness.semaphore = wait_.semaphore;
  return {.wait = std::move(site),
          .semaphore = {port_.id(), wait_.semaphore},
          .hint = is_barrier ? "every subcore of a SparseCore must reach each barrier" : ""};
}

bool SyncUnit::can_borrow() const {
  const devices::SemaphoreInfo& array = port_.executable().debug.semaphore_array(wait_.semaphore);
  return port_.executable().may_borrow && fabric_.is_checked() && wait_.amount &&
         !array.counts_bytes && array.lifetime != devices::Lifetime::kKernel &&
         loans_.size() < kMostLoans;
}

void SyncUnit::take_loan(int32_t semaphore, int64_t amount) {
  loans_.push_back(describe_wait());
  const int64_t held = port_.semaphores().overdraw(semaphore, amount);
  const int64_t loan = std::max<int64_t>(amount - held - borrowed_[semaphore], 0);
  borrowed_[semaphore] += loan;
  probes_.report(&Probe::borrow, semaphore, loan, faults_.site());
}

int32_t SyncUnit::index_of(const Ref& semaphore, std::string_view verb) {
  const devices::SemaphoreInfo& array = port_.executable().debug.semaphores[semaphore.buffer];
  if (!semaphore.in_bounds())
    faults_.halt_out_of_bounds(semaphore.overrun.violation, verb, array.name);
  if (semaphore.valid.product() == 0) faults_.halt_out_of_bounds({0, 0, 1, 0}, verb, array.name);
  return array.first + static_cast<int32_t>(semaphore.offset / storage_bytes(semaphore.stored));
}

int64_t SyncUnit::amount_for(const Ref& semaphore, const Ref& data) const {
  return port_.executable().debug.semaphores[semaphore.buffer].counts_bytes ? data.bytes() : 1;
}

CoreId SyncUnit::find_core(Destination to, std::string_view verb) {
  CoreId core = counterpart(port_.id(), to.kind.value_or(port_.id().kind));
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
  const CoreCount running = fabric_.count(core.kind);
  const int32_t number = to.core.value_or(int32_t{core.core});
  const int32_t subcore = to.subcore.value_or(core.subcore);
  if (number < 0 || number >= running.cores || subcore < 0 || subcore >= running.subcores) {
    faults_.halt(
        FindingKind::kBadDevice,
        core.kind == CoreKind::kMain
            ? fmt::format("there is no such core: a {} device has {}", fabric_.chip().name,
                          fabric_.chip().cores_per_device)
            : fmt::format("there is no such subcore: the kernel runs on {} SparseCore(s) of {}",
                          running.cores, running.subcores),
        fmt::format("{} {}", verb, describe_core(core.kind, number, {subcore})),
        "cores are numbered from 0");
  }
  return {core.chip, number, core.kind, static_cast<uint8_t>(subcore)};
}

devices::Address SyncUnit::resolve(Destination to, int32_t semaphore, const Ref* target) {
  const char* const verb = target != nullptr ? "starts a remote DMA to" : "signals";
  const CoreId core = find_core(to, verb);
  if (fabric_.has_several_kernels() &&
      !has_target(fabric_.executable(core.chip), semaphore, target)) {
    faults_.halt(FindingKind::kOutOfBounds, "the target's kernel has no such buffer or semaphore",
                 fmt::format("{} chip {}", verb, core.chip),
                 "kernels that talk to each other need the same arguments and scratch");
  }
  return {core, semaphore};
}

}  // namespace drypod::megacore
