#include "drypod/devices/tile/machine/timing_probe.h"

namespace drypod::tile {
namespace {

timing::Place place_of(const devices::Dma::End& end) {
  return {end.core.chip, end.ref.buffer == kL1Buffer ? end.core.core : timing::kMainMemory};
}

timing::Counter counter_of(devices::Address semaphore) {
  return {semaphore.owner.chip, semaphore.owner.core, static_cast<uint32_t>(semaphore.index)};
}

}  // namespace

void TimingProbe::transfer(const devices::Dma& dma) {
  if (!dma.repeats_source) tracer_.work(costs_.noc_issue());
  const devices::Completion departure = dma.departure.value_or(devices::Completion());
  tracer_.transfer({place_of(dma.source), place_of(dma.destination), dma.source.ref.bytes(),
                    counter_of(dma.arrival.semaphore), counter_of(departure.semaphore),
                    dma.arrival.amount, departure.amount, tracer_.name(dma.label),
                    dma.repeats_source});
}

void TimingProbe::signal(devices::Address semaphore, int64_t amount, uint32_t /*site*/) {
  tracer_.signal({counter_of(semaphore), static_cast<int32_t>(amount)});
}

void TimingProbe::wait(const Wait& wait) {
  tracer_.wait({wait.amount, wait.taken.value_or(0), static_cast<uint32_t>(wait.semaphore),
                wait.site, tracer_.name(wait.label)});
}

void TimingProbe::work(const Work& work) {
  using enum Work::Kind;
  // Math's instructions only feed a queue while its unit works, so they take no time of their own.
  if (work.kind == kInstructions && tracer_.id().processor != abi::kMath) {
    tracer_.work(costs_.instructions(work.amount));
  }
  if (work.kind == kMatmul) tracer_.work(costs_.matmul(work.phases, work.amount));
  if (work.kind == kElementwise) tracer_.work(costs_.elementwise(work.amount));
  if (work.kind == kSpecialFunction) tracer_.work(costs_.special_function());
  if (work.kind == kPack) tracer_.work(costs_.pack(work.amount));
}

}  // namespace drypod::tile
