#include "drypod/devices/timing/module_run.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace drypod::timing {

ModuleRun::ModuleRun(Simulator& simulator, int32_t module, ChipId chip, Time start)
    : simulator_(simulator),
      module_(module),
      plan_(*simulator.stats().modules[module].plan),
      chip_(chip),
      is_counted_(chip == plan_.simulated_chips().front()),
      now_(start) {}

Time ModuleRun::advance(Time now, bool to_end) {
  if (running_op_ && is_counted_)
    simulator_.stats().modules[module_].ops[*running_op_].time += now - now_;
  running_op_.reset();
  pass(now - now_);
  for (const size_t pause = next_pause(to_end); next_ < pause; ++next_) {
    const ModulePlan::Item& item = plan_.items()[next_];
    if (item.action.kind == Action::kStart) {
      start(next_);
    } else if (item.action.kind == Action::kAwait) {
      await(item);
    } else if (!is_replayed(next_)) {
      run(item);
    }
  }
  kernels_ahead_ = 0;
  return now_;
}

bool ModuleRun::meets_collective(bool to_end) const {
  for (size_t item = next_, pause = next_pause(to_end); item < pause; ++item) {
    if (op_of(item).message->has_collective()) return true;
  }
  return false;
}

// Independent kernels may be called in another order than the plan's, so the name decides.
LabelId ModuleRun::enter_kernel(int32_t kernel) {
  const Stats::Kernel& entered = simulator_.stats().kernels[kernel];
  const auto is_call = [&](const PricedOp& op) {
    return op.message->has_kernel() &&
           plan_.message().kernels(op.message->kernel()).kernel().name() == entered.name;
  };
  const size_t item = next_pause(false);
  ++kernels_ahead_;
  const auto call = item < plan_.items().size() && is_call(op_of(item))
                        ? plan_.ops().begin() + plan_.items()[item].action.op
                        : std::ranges::find_if(plan_.ops(), is_call);
  if (call == plan_.ops().end()) return entered.label;
  const auto op = static_cast<int32_t>(call - plan_.ops().begin());
  if (!running_op_) running_op_ = op;
  if (is_counted_) ++simulator_.stats().modules[module_].ops[op].calls;
  Label label = simulator_.timeline().label_of(entered.label);
  label.module = module_;
  label.op = op;
  return simulator_.timeline().label(std::move(label));
}

void ModuleRun::count_flops(double flops) {
  if (is_counted_) simulator_.stats().modules[module_].flops += flops;
}

bool ModuleRun::is_replayed(size_t item) const {
  return op_of(item).message->has_kernel() && !plan_.has_priced_kernels();
}

size_t ModuleRun::next_pause(bool to_end) const {
  if (to_end) return plan_.items().size();
  size_t item = next_;
  for (int64_t ahead = kernels_ahead_; item < plan_.items().size(); ++item) {
    if (is_replayed(item) && ahead-- == 0) break;
  }
  return item;
}

// What the core loses to an asynchronous collective is charged at its start.
void ModuleRun::start(size_t index) {
  const ModulePlan::Item& item = plan_.items()[index];
  const PricedOp& op = op_of(index);
  const double seconds = op.price.load.seconds * item.repeats;
  transfers_.push_back({static_cast<int32_t>(index), from_seconds(seconds)});
  if (!op.is_async() || op.price.carriers >= 1U << kBetweenSlices) return;
  const Time begin = now_;
  pass(from_seconds(seconds * simulator_.hardware().spec(chip_).xla.interference_share()));
  count(item, begin);
}

void ModuleRun::run(const ModulePlan::Item& item) {
  const Price& price = plan_.ops()[item.action.op].price;
  const Governor::Load& load = price.load;
  const double repeats = item.repeats;
  const Time start = now_;
  pass(simulator_.governor(chip_).sustain(
           now_,
           {repeats * load.seconds, repeats * load.compute_seconds, repeats * load.matrix_cycles,
            repeats * load.vector_cycles, repeats * load.memory_bytes}) -
       now_);
  count(item, start);
  count_use(price, repeats);
}

void ModuleRun::await(const ModulePlan::Item& item) {
  const Time start = now_;
  const auto transfer = std::ranges::find(transfers_, item.start, &Transfer::item);
  if (transfer != transfers_.end()) {
    std::rotate(transfers_.begin(), transfer, transfer + 1);
    pass(transfers_.front().left);
  }
  count(item, start);
}

void ModuleRun::pass(Time duration) {
  const Time end = now_ + duration;
  std::array<Time, kCarriers> free_at{};
  std::erase_if(transfers_, [&](Transfer& transfer) {
    const uint32_t carriers = op_of(transfer.item).price.carriers;
    Time start = now_;
    for (uint32_t rest = carriers; rest != 0; rest &= rest - 1) {
      start = std::max(start, free_at[std::countr_zero(rest)]);
    }
    const Time stop = std::min(start + transfer.left, end);
    for (uint32_t rest = carriers; rest != 0; rest &= rest - 1)
      free_at[std::countr_zero(rest)] = stop;
    if (stop > start && !transfer.start) transfer.start = start;
    transfer.left -= stop - start;
    if (transfer.left == 0) finish(transfer, stop);
    return transfer.left == 0;
  });
  now_ = end;
}

void ModuleRun::finish(const Transfer& transfer, Time end) {
  const ModulePlan::Item& item = plan_.items()[transfer.item];
  const PricedOp& op = op_of(transfer.item);
  const Spec& spec = simulator_.hardware().spec(chip_);
  const Time start = transfer.start.value_or(end);
  simulator_.governor(chip_).carry(
      start, end,
      item.repeats * op.price.link_bytes * spec.power.link_watts() / spec.links.bytes_per_second(),
      item.repeats * op.price.load.memory_bytes);
  count_use(op.price, item.repeats);
  if (is_counted_) {
    simulator_.stats().modules[module_].communication +=
        from_seconds(op.price.load.seconds * item.repeats);
  }
  if (!op.is_async()) return;
  Timeline::Line& line = simulator_.timeline().line(
      {.chip = chip_, .kind = Track::kAsynchronous, .lane = std::countr_zero(op.price.carriers)});
  const Time shown = std::min(std::max(start, line.end), end);
  simulator_.timeline().add(line, {.start = shown,
                                   .duration = end - shown,
                                   .label = simulator_.label_of_op(module_, item.action.op)});
}

// Accounts for the time that the core has spent on the item.
void ModuleRun::count(const ModulePlan::Item& item, Time start) {
  if (is_counted_) {
    Stats::Module::Op& use = simulator_.stats().modules[module_].ops[item.action.op];
    use.calls += item.action.kind == Action::kStart ? 0 : item.repeats;
    use.time += now_ - start;
  }
  if (now_ == start) return;
  const Span span{
      .start = start,
      .duration = now_ - start,
      .label = simulator_.label_of_op(module_, item.action.op),
      .count = static_cast<uint32_t>(std::min<double>(std::round(item.repeats), 1 << 30)),
      .amount = simulator_.stats().executions};
  for (int32_t core = 0; core < simulator_.hardware().spec(chip_).cores; ++core) {
    simulator_.timeline().add(
        simulator_.timeline().line({.chip = chip_, .core = core, .kind = Track::kKernels}), span);
  }
}

void ModuleRun::count_use(const Price& price, double repeats) {
  const Spec& spec = simulator_.hardware().spec(chip_);
  const double runs = repeats * simulator_.chips_alike();
  Stats::FurtherUse& use = simulator_.stats().further;
  use.matrix_seconds += runs * price.load.matrix_cycles / (spec.clock_hz * spec.cores);
  use.memory_seconds += runs * price.load.memory_bytes / spec.memory.bytes_per_second();
  if (is_counted_) use.link_seconds += repeats * price.link_seconds;
  count_flops(repeats * price.flops);
}

}  // namespace drypod::timing
