#include "drypod/devices/megacore/chip/timing_probe.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "drypod/devices/timing/spec.h"

namespace drypod::megacore {
namespace {

// Counters beyond the semaphores: one for XLA's copies, and then one for each window's buffer.
constexpr uint32_t kCopyCounter = 1U << 31;

int32_t number_of(CoreId core) {
  if (core.kind == CoreKind::kMain) return core.core;
  return timing::Subcore{
      core.core, core.kind == CoreKind::kSparseVector ? core.subcore : timing::Subcore::kScalar}
      .number();
}

timing::Counter counter_of(devices::Address semaphore) {
  return {semaphore.owner.chip, number_of(semaphore.owner), static_cast<uint32_t>(semaphore.index)};
}

constexpr const char* kFetch = "fetch of ";
constexpr const char* kWriteBack = "write-back of ";

const char* kind_of(const devices::Dma& dma) {
  if (dma.indirection) return dma.indirection->is_scatter ? "scatter of " : "gather of ";
  return dma.is_remote() ? "remote DMA of " : "DMA of ";
}

// JAX makes these for `emit_pipeline` and `sync_copy`, so their names tell the user nothing.
bool is_internal(const devices::SemaphoreInfo& semaphore) {
  const std::string_view name = semaphore.name;
  return name.ends_with(".sem_recvs") || name.ends_with(".sem_sends") || name == "sync_copy.sem";
}

timing::Wait wait_for(const timing::TracedTransfer& transfer) {
  return {.amount = 1, .taken = 1, .counter = transfer.landed.id, .name = transfer.name};
}

}  // namespace

TimingProbe::TimingProbe(const Fabric& fabric, const CoreProgram& program, CoreId core)
    : fabric_(fabric),
      executable_(fabric.executable(core.chip)),
      spec_(*fabric.timing()),
      block_at_(program.block_at),
      prices_(fabric.prices(program)),
      core_(core),
      issue_cycles_(core.kind == CoreKind::kMain ? spec_.tensor_core.dma_issue_cycles()
                                                 : spec_.sparse_core.dma_issue_cycles()),
      tracer_({core.chip, number_of(core)}),
      semaphore_names_(executable_.debug.semaphores.size()) {
  copy_kept_operands();
}

void TimingProbe::carry(int32_t semaphore, int32_t key, int64_t /*count*/) {
  tracer_.persist({static_cast<uint32_t>(semaphore), key});
}

void TimingProbe::reach(size_t pc, uint32_t /*site*/) {
  if (block_at_[pc] != CoreProgram::kNoBlock) tracer_.work(prices_[block_at_[pc]]);
}

void TimingProbe::work(const Work& work) {
  if (work.kind != Work::Kind::kDelay) return;
  spend(1e-9 * static_cast<double>(std::max<int64_t>(work.amount, 0)) * spec_.clock_hz);
}

void TimingProbe::signal(devices::Address semaphore, int64_t amount, uint32_t /*site*/) {
  spend(issue_cycles_);
  tracer_.signal({counter_of(semaphore), static_cast<int32_t>(amount)});
}

void TimingProbe::transfer(const devices::Dma& dma) {
  spend(issue_cycles_);
  const devices::Completion departure = dma.departure.value_or(devices::Completion());
  tracer_.transfer({.from = place_of(core_, dma.source.ref.buffer),
                    .to = place_of(dma.destination.core, dma.destination.ref.buffer),
                    .bytes = bytes_moved(dma),
                    .landed = counter_of(dma.arrival.semaphore),
                    .sent = counter_of(departure.semaphore),
                    .landed_amount = dma.arrival.amount,
                    .sent_amount = departure.amount,
                    .name = name_transfer(dma)});
}

void TimingProbe::wait(const Wait& wait) {
  const devices::SemaphoreInfo& array = executable_.debug.semaphore_array(wait.semaphore);
  std::optional<timing::Name>& name =
      semaphore_names_[&array - executable_.debug.semaphores.data()];
  if (!name) name = tracer_.name(array.name);
  tracer_.wait({wait.amount, wait.taken.value_or(0), static_cast<uint32_t>(wait.semaphore),
                wait.site, *name});
}

void TimingProbe::copy_block(const BlockCopy& copy) {
  spend(issue_cycles_);
  const timing::Place array = place_of(core_, copy.array.buffer);
  const timing::Place own{core_.chip, number_of(core_)};
  const uint32_t counter = kCopyCounter + 1 + copy.window.buffer;
  const timing::TracedTransfer transfer{
      .from = copy.is_fetch ? array : own,
      .to = copy.is_fetch ? own : array,
      .bytes = bytes_moved(copy.array),
      .landed = {core_.chip, number_of(core_), counter},
      .landed_amount = 1,
      .name = name_of(copy.window.buffer, copy.is_fetch ? kFetch : kWriteBack)};
  tracer_.transfer(transfer);
  block_copies_[copy.window.buffer] = wait_for(transfer);
}

void TimingProbe::await_block(int32_t buffer) { due_.push_back(block_copies_.at(buffer)); }

void TimingProbe::pipeline(PipelineStage stage) {
  if (stage == PipelineStage::kStepReady && core_.kind == CoreKind::kMain)
    spend(spec_.tensor_core.step_cycles());
  for (const timing::Wait& wait : due_) tracer_.wait(wait);
  due_.clear();
}

// XLA copies an aliased operand that is not donated before the kernel starts. Each core is charged
// its share of that copy.
void TimingProbe::copy_kept_operands() {
  for (const auto& [operand, result] : executable_.kernel.aliases) {
    const ArraySpec& array = executable_.kernel.array(operand);
    if (!array.is_copied || core_.kind != executable_.programs.front()->kind || core_.subcore != 0)
      continue;
    const timing::TracedTransfer copy{
        .from = {core_.chip},
        .to = {core_.chip},
        .bytes = array.bytes() / fabric_.count(core_.kind).cores,
        .landed = {core_.chip, number_of(core_), kCopyCounter},
        .landed_amount = 1,
        .name = tracer_.name("XLA's copy of an operand that is not donated")};
    tracer_.transfer(copy);
    tracer_.wait(wait_for(copy));
  }
}

// A TensorCore moves whole tiles, and a SparseCore whole granules.
int64_t TimingProbe::bytes_moved(const memory::Ref& ref) const {
  if (core_.kind != CoreKind::kMain)
    return round_up(ref.bytes(), spec_.sparse_cores.dma_granule_bytes);
  return padded_elements(ref.shape) * bit_width(ref.type) / 8;
}

int64_t TimingProbe::bytes_moved(const devices::Dma& dma) const {
  if (!dma.indirection) return bytes_moved(dma.source.ref);
  memory::Ref row = dma.source.ref;
  row.shape[0] = 1;
  const std::vector<int32_t>& rows = dma.indirection->rows;
  return bytes_moved(row) *
         (std::ssize(rows) - std::ranges::count(rows, devices::Indirection::kSkipped));
}

timing::Place TimingProbe::place_of(CoreId core, int32_t buffer) const {
  const Executable& owner = core.chip == core_.chip ? executable_ : fabric_.executable(core.chip);
  if (!owner.is_on_core(buffer)) return {core.chip};
  const devices::BufferInfo& info = owner.debug.buffers[buffer];
  if (info.is_shared_vmem()) return {core.chip, timing::Subcore{core.core}.number()};
  return {core.chip, number_of(counterpart(core, info.kind))};
}

// A copy on a semaphore of JAX's own is named as a window's is, and lends that name to its waits.
timing::Name TimingProbe::name_transfer(const devices::Dma& dma) {
  const int32_t source = dma.source.ref.buffer;
  const int32_t target = dma.destination.ref.buffer;
  if (dma.is_remote() || dma.destination.core.chip != core_.chip)
    return name_of(source, kind_of(dma));
  const devices::SemaphoreInfo& array =
      executable_.debug.semaphore_array(dma.departure.value_or(dma.arrival).semaphore.index);
  if (!is_internal(array)) return name_of(source, kind_of(dma));

  std::optional<timing::Name>& name =
      semaphore_names_[&array - executable_.debug.semaphores.data()];
  if (dma.indirection || executable_.is_on_core(source) == executable_.is_on_core(target)) {
    name = name_of(source, kind_of(dma));
  } else {
    name = executable_.is_on_core(target) ? name_of(source, kFetch) : name_of(target, kWriteBack);
  }
  return *name;
}

timing::Name TimingProbe::name_of(int32_t buffer, const char* prefix) {
  const auto [entry, is_new] = buffer_names_.try_emplace({buffer, prefix});
  if (is_new) entry->second = tracer_.name(prefix + executable_.debug.buffers[buffer].name);
  return entry->second;
}

void TimingProbe::spend(double cycles) { tracer_.work({.cycles = std::llround(cycles)}); }

}  // namespace drypod::megacore
