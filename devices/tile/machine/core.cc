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

Core::Core(const Setup& setup)
    : buffers_(setup.plan),
      engine_(setup.plan.compute ? std::make_unique<TileEngine>(*setup.plan.compute, buffers_,
                                                                setup.chip.l1(setup.who.core))
                                 : nullptr),
      parts_{setup.chip,        setup.fabric, setup.findings,
             setup.environment, buffers_,     setup.arguments,
             engine_.get(),     setup.costs,  setup.options.checks != CheckMode::kOff,
             setup.number} {
  // The reader first, since the others wait for it.
  for (const abi::Processor index :
       {abi::kNcrisc, abi::kUnpack, abi::kMath, abi::kPack, abi::kBrisc}) {
    ProcessorIndex who = setup.who;
    who.processor = index;
    const ProcessorPlan& plan = setup.plan.processors[index];
    if (plan.binary != nullptr) processors_.emplace_back(who, plan, parts_);
  }
  if (setup.options.seed) {
    std::seed_seq seed{*setup.options.seed, uint64_t{setup.who.position}, uint64_t{setup.who.core}};
    random_.emplace(seed);
  }
}

bool Core::drain() {
  bool has_moved = false;
  for (Processor& processor : processors_) has_moved |= processor.drain();
  return has_moved;
}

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
    if (used == before && !drain()) {
      return std::ranges::all_of(processors_, &Processor::is_over) ? kFinished : kBlocked;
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
    return processor.is_compute() && !processor.is_over() && !processor.waits_for_engine();
  });
  for (Processor& processor : processors_) {
    processor.finish(outcome, trace);
    if (processor.is_over() || (is_compute_held && processor.waits_for_engine())) continue;
    outcome.blocked.push_back(processor.describe_wait());
  }
  return std::ranges::all_of(processors_, &Processor::is_over);
}

}  // namespace drypod::tile
