#include "drypod/devices/timing/timeline_writer.h"

#include <algorithm>
#include <set>

namespace drypod::timing {
namespace {

// If more transfers overlap, one is drawn as starting when an earlier one ends.
constexpr size_t kMostLanes = 6;

}  // namespace

LabelId TimelineWriter::waited(ProcessorState& processor, uint32_t wait, Time now, uint64_t flow) {
  std::optional<LabelId>& label = processor.wait_labels[wait];
  if (!label) {
    const Wait& awaited = processor.trace.waits[wait];
    label = simulator_.label_at(processor.trace.names[awaited.name], processor.chip->kernel,
                                awaited.site);
  }
  if (const Time start = *processor.blocked_since; start < now) {
    if (processor.wait_line == nullptr) processor.wait_line = &line_of(processor, Track::kWaits);
    timeline_.add(*processor.wait_line,
                  {.start = start, .duration = now - start, .label = *label, .flow = flow});
  }
  return *label;
}

LabelId TimelineWriter::waited_at_barrier(const ChipState& chip, Time end) {
  const LabelId label = simulator_.label_at("the mesh to enter", chip.kernel, 0);
  const int32_t first = chip.processors.empty() ? 0 : chip.processors.front()->trace.id.core;
  timeline_.add(
      timeline_.line(
          {.chip = chip.id, .core = Subcore::numbered(first) ? first : 0, .kind = Track::kWaits}),
      {chip.entered.time, end - chip.entered.time, label});
  return label;
}

uint64_t TimelineWriter::transferred(const TransferQueue::Entry& entry, Time start, Time landing) {
  std::vector<Timeline::Line*>& lanes = entry.issuer->transfer_lanes;
  const auto is_free = [&](const Timeline::Line* line) { return line->end <= start; };
  while (lanes.size() < kMostLanes && std::ranges::none_of(lanes, is_free)) {
    lanes.push_back(&line_of(*entry.issuer, Track::kTransfers, lanes.size()));
  }
  auto lane = std::ranges::find_if(lanes, is_free);
  if (lane == lanes.end()) lane = std::ranges::min_element(lanes, {}, &Timeline::Line::end);
  start = std::max(start, (*lane)->end);
  const uint64_t flow = simulator_.new_flow();
  timeline_.add(**lane, {.start = start,
                         .duration = std::max<Time>(landing - start, 0),
                         .label = entry.bound->label,
                         .amount = entry.bound->transfer->bytes,
                         .flow = flow});
  return flow;
}

void TimelineWriter::arrived(const BoundTransfer& bound, Time now, uint64_t flow) {
  const TracedTransfer& transfer = *bound.transfer;
  const int32_t core = transfer.landed.chip == transfer.to.chip ? transfer.landed.core : 0;
  timeline_.add(timeline_.line({.chip = transfer.to.chip, .core = core, .kind = Track::kArrivals}),
                {.start = now, .label = bound.label, .amount = transfer.bytes, .flow = flow});
}

void TimelineWriter::left_scope(ProcessorState& processor, Time now) {
  const auto [name, start] = processor.scopes.back();
  processor.scopes.pop_back();
  if (start == now) return;
  std::optional<LabelId>& label = processor.scope_labels[name];
  if (!label) label = timeline_.label({processor.trace.names[name]});
  timeline_.add(line_of(processor, Track::kScopes, processor.scopes.size()),
                {start, now - start, *label});
}

void TimelineWriter::left_kernel(const ChipState& chip, Time now) {
  Stats::Kernel& kernel = simulator_.stats().kernels[chip.kernel];
  const Span span{.start = chip.entered.time,
                  .duration = now - chip.entered.time,
                  .label = chip.label.value_or(kernel.label),
                  .amount = simulator_.stats().executions};
  Stats::ChipUse& use = kernel.chips[chip.id];
  ++use.calls;
  use.time += span.duration;
  kernel.represented_chips = std::max(kernel.represented_chips, simulator_.chips_alike());
  const Spec& spec = simulator_.hardware().spec(chip.id);
  for (const ProcessorState* processor : chip.processors) {
    const ProcessorId id = processor->trace.id;
    Stats::ProcessorUse& sum = use.processors[{id.core, id.processor}];
    sum.work += processor->use.work;
    sum.busy += processor->use.busy;
    simulator_.stats().further.matrix_seconds +=
        static_cast<double>((simulator_.chips_alike() - 1) * processor->use.work.matrix_cycles) /
        (spec.clock_hz * spec.cores);
  }

  // A tile chip is drawn as one device, and a TPU as one for each TensorCore and SparseCore.
  std::set<int32_t> cores;
  for (const ProcessorState* processor : chip.processors) {
    const int32_t core = simulator_.hardware().is_tile(chip.id) ? 0 : processor->trace.id.core;
    const std::optional<Subcore> subcore = Subcore::numbered(core);
    cores.insert(subcore ? Subcore{subcore->sparse_core}.number() : core);
  }
  if (cores.empty()) cores.insert(0);
  const auto add = [&](int32_t core, Track::Kind kind) {
    timeline_.add(timeline_.line({.chip = chip.id, .core = core, .kind = kind}), span);
  };
  if (!chip.label && !Subcore::numbered(*cores.begin())) add(Track::kWholeChip, Track::kDispatches);
  for (const int32_t core : cores) {
    if (Subcore::numbered(core)) add(core, Track::kDispatches);
    add(core, Track::kKernels);
    ++kernel.spans;
  }
}

Timeline::Line& TimelineWriter::line_of(const ProcessorState& processor, Track::Kind kind,
                                        size_t lane) {
  const ProcessorId id = processor.trace.id;
  return timeline_.line({id.chip, id.core, id.processor, kind, static_cast<int32_t>(lane)});
}

}  // namespace drypod::timing
