#include "drypod/devices/tile/machine/timing_probe.h"

#include <algorithm>
#include <cmath>

#include "drypod/devices/tile/hardware/format.h"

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
  if (!dma.repeats_source) tracer_.work({.cycles = std::llround(tensix_.noc_issue_cycles())});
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

// The unpacker works ahead of math, so an operation takes as long as the slower of the two.
timing::Work TimingProbe::cost_of(const Work& work) const {
  using enum Work::Kind;
  const auto amount = static_cast<double>(work.amount);
  const auto with_unpacking = [&](int64_t cycles) {
    return std::max<int64_t>(cycles, std::llround(amount / tensix_.unpack_bytes_per_cycle()));
  };
  if (work.kind == kMatmul) {
    const int64_t cycles = std::llround(work.phases * tensix_.matmul_cycles());
    return {.cycles = with_unpacking(cycles),
            .matrix_cycles = cycles,
            .flops = 2 * kTileSide * kTileElements};
  }
  if (work.kind == kElementwise) {
    const int64_t cycles = std::llround(tensix_.elementwise_cycles());
    return {.cycles = with_unpacking(cycles), .vector_cycles = cycles};
  }
  if (work.kind == kSpecialFunction) {
    const int64_t cycles = std::llround(tensix_.special_function_cycles());
    return {.cycles = cycles, .vector_cycles = cycles};
  }
  // Where instructions are emulated, unpack reports its own bytes in this way.
  if (work.kind == kPack && tracer_.id().processor == abi::kUnpack)
    return {.cycles = with_unpacking(0)};
  if (work.kind == kPack) return {.cycles = std::llround(amount / tensix_.pack_bytes_per_cycle())};
  // Math's instructions only feed a queue while its unit works, so they take no time of their own.
  if (work.kind != kInstructions || tracer_.id().processor == abi::kMath) return {};
  return {.cycles = std::llround(amount * tensix_.cycles_per_instruction())};
}

}  // namespace drypod::tile
