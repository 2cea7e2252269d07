#include "drypod/devices/megacore/compiler/live_ranges.h"

#include <algorithm>
#include <ranges>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/simplify.h"

namespace drypod::megacore {

using mosaic::Op;
using mosaic::ValueId;

LiveRanges::LiveRanges(const mosaic::Block& body, const std::vector<mosaic::Type>& types)
    : values_(types.size()) {
  for (const ValueId argument : body.arguments) values_[argument] = {0, INT32_MAX, argument};
  for (const Op& op : body.ops) visit(op, types);
  for (const ValueId view : views_ | std::views::reverse) {
    LiveRange& source = values_[values_[view].definition->operands[0]];
    source.end = std::max(source.end, values_[view].end);
  }
}

bool LiveRanges::may_change_during(ValueId ref, ValueId value) const {
  const auto any_within = [&range = values_[value]](const std::vector<int32_t>& times) {
    const auto next = std::ranges::upper_bound(times, range.begin);
    return next != times.end() && *next < range.end;
  };
  if (has_chosen_refs_) return any_within(all_stores_) || any_within(syncs_);
  const auto stores = stores_.find(root(ref));
  return (stores != stores_.end() && any_within(stores->second)) ||
         (values_[root(ref)].is_moved_by_dma && any_within(syncs_));
}

void LiveRanges::visit(const Op& op, const std::vector<mosaic::Type>& types) {
  ++now_;
  const OpEffects effects = effects_of(op.name);
  if (effects == OpEffects::kSync) syncs_.push_back(now_);
  if (effects == OpEffects::kStore) all_stores_.push_back(now_);
  has_chosen_refs_ |= op.name == kSelectRef;
  const ChainPlace place = chain_place(op).value_or(ChainPlace{});
  for (const ValueId operand : op.operands) {
    use(operand);
    // A chain may read what it takes from outside until its last op.
    if (LiveRange& range = values_[operand]; range.begin < now_ - place.before) {
      range.end = std::max(range.end, now_ + place.after);
    }
    if (!types[operand].is_ref()) continue;
    if (effects == OpEffects::kStore) stores_[root(operand)].push_back(now_);
    if (effects == OpEffects::kSync || types[operand].space == mosaic::Space::kSharedVmem)
      values_[root(operand)].is_moved_by_dma = true;
  }
  for (const ValueId result : op.results) define(result, &op);
  if (effects == OpEffects::kView && !op.operands.empty() && !op.results.empty()) {
    values_[op.results[0]].root = root(op.operands[0]);
    views_.push_back(op.results[0]);
  }
  if (op.regions.empty()) return;

  const bool is_loop = op.name == "scf.for" || op.name == "scf.while";
  std::vector<ValueId> held = op.results;
  for (const mosaic::Block& region : op.regions) {
    for (const ValueId argument : region.arguments) define(argument, nullptr);
    held.insert(held.end(), region.arguments.begin(), region.arguments.end());
  }
  for (const ValueId value : held) has_chosen_refs_ |= types[value].is_ref();
  if (is_loop) loops_.push_back({now_, {}});
  for (const mosaic::Block& region : op.regions) {
    for (const Op& nested : region.ops) visit(nested, types);
  }
  if (is_loop) {
    held.insert(held.end(), loops_.back().needed_throughout.begin(),
                loops_.back().needed_throughout.end());
    loops_.pop_back();
  }
  for (const ValueId value : held) values_[value].end = std::max(values_[value].end, now_);
}

void LiveRanges::define(ValueId value, const Op* definition) {
  values_[value] = {now_, now_, value, definition};
}

void LiveRanges::use(ValueId value) {
  LiveRange& range = values_[value];
  if (range.root == mosaic::kNoValue) throw InputError("an op uses a value of another function");
  range.end = std::max(range.end, now_);
  const auto outermost =
      std::ranges::find_if(loops_, [&](const Loop& loop) { return loop.begin >= range.begin; });
  if (outermost != loops_.end()) outermost->needed_throughout.push_back(value);
}

}  // namespace drypod::megacore
