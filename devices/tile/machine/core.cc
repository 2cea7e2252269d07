#include "drypod/devices/tile/machine/core.h"

#include <algorithm>

#include "drypod/devices/simd/float_mode.h"

namespace drypod::tile {
namespace {

// In instructions.
constexpr int64_t kTurn = 1 << 14;
constexpr int64_t kSlice = 1 << 18;
constexpr int64_t kLongestSeededTurn = 1 << 10;

}  // namespace

Core::Core(ProcessorIndex who, const CorePlan& plan, CoreResources resources)
    : resources_(std::move(resources)) {
  if (plan.compute != nullptr) {
    resources_.engine = std::make_unique<TileEngine>(*plan.compute, resources_.buffers,
                                                     resources_.chip.l1(who.core));
  }
  if (plan.runs_firmware) {
    resources_.units = std::make_unique<SharedUnits>(
        resources_.chip.geometry(), plan, resources_.buffers, resources_.chip.l1(who.core));
  }
  // The reader first, since the others wait for it.
  for (const abi::Processor index :
       {abi::kNcrisc, abi::kUnpack, abi::kMath, abi::kPack, abi::kBrisc}) {
    who.processor = index;
    const ProcessorPlan& own = plan.processors[index];
    if (own.binary != nullptr) processors_.emplace_back(who, own, resources_);
  }
  if (const std::optional<uint64_t> seed = resources_.options.seed) {
    std::seed_seq sequence{*seed, uint64_t{who.position}, uint64_t{who.core}};
    random_.emplace(sequence);
  }
}

bool Core::drain() {
  bool has_moved = false;
  for (Processor& processor : processors_) has_moved |= processor.drain();
  return has_moved;
}

// The processors take turns until the slice is used up. Transfers land only when none of them can
// run, or at the end of the slice. With a seed, one processor runs for a random time instead, and
// its transfers may land early.
devices::Run::Status Core::resume() {
  using enum devices::Run::Status;
  const simd::FloatMode mode;
  if (random_) {
    Processor& chosen = processors_[(*random_)() % processors_.size()];
    const bool has_run =
        chosen.run(1 + static_cast<int64_t>((*random_)() % kLongestSeededTurn)) > 0;
    if ((*random_)() % 4 == 0) chosen.drain();
    if (has_run) return kRunnable;
  }
  for (int64_t used = 0; used < kSlice;) {
    const int64_t before = used;
    for (Processor& processor : processors_) used += processor.run(random_ ? 1 : kTurn);
    // Transfers stay in flight during a pause.
    if (std::ranges::any_of(processors_, &Processor::is_paused)) return kRunnable;
    if (used == before && !drain()) {
      return std::ranges::all_of(processors_, &Processor::has_ended) ? kFinished : kBlocked;
    }
    if (random_) return kRunnable;
  }
  drain();
  return kRunnable;
}

bool Core::finish(devices::Outcome& outcome, std::string& trace) {
  // A compute processor that waits for another is left out of the report, since the other's wait is
  // the cause.
  const bool is_compute_held = std::ranges::any_of(processors_, [](const Processor& processor) {
    return processor.is_compute() && !processor.has_ended() && !processor.waits_for_engine();
  });
  for (Processor& processor : processors_) {
    processor.finish(outcome, trace);
    if (processor.has_ended() || (is_compute_held && processor.waits_for_engine())) continue;
    outcome.blocked.push_back(processor.describe_wait());
  }
  return std::ranges::all_of(processors_, &Processor::has_ended);
}

}  // namespace drypod::tile
