#include "drypod/devices/timing/timeline_writer.h"

#include <algorithm>

namespace drypod::timing {
namespace {

// Beyond these, a transfer is drawn from the end of an earlier one.
constexpr size_t kMostLanes = 6;

}  // namespace

LabelId TimelineWriter::waited(ProcessorState& processor, uint32_t wait, Time now, uint64_t flow) {
  std::optional<LabelId>& label = processor.wait_labels[wait];
  if (!label) {
    const Wait& awaited = processor.trace.waits[wait];
    label = simulator_.label_at(processor.trace.names[awaited.name], processor.part->kernel,
                                awaited.site);
  }
  if (const Time start = *processor.blocked_since; start < now) {
    if (processor.wait_line == nullptr) processor.wait_line = &line_of(processor, Track::kWaits);
    timeline_.add(*processor.wait_line,
                  {.start = start, .duration = now - start, .label = *label, .flow = flow});
  }
  return *label;
}

LabelId TimelineWriter::waited_at_barrier(const ChipState& part, Time end) {
  const LabelId label = simulator_.label_at("the mesh to enter", part.kernel, 0);
  timeline_.add(timeline_.line({.chip = part.chip, .core = 0, .kind = Track::kWaits}),
                {part.entered.time, end - part.entered.time, label});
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
  const Transfer& transfer = *bound.transfer;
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

void TimelineWriter::left_kernel(const ChipState& part, Time now) {
  Ledger::Kernel& kernel = simulator_.ledger().kernels[part.kernel];
  const Span span{.start = part.entered.time,
                  .duration = now - part.entered.time,
                  .label = kernel.label,
                  .amount = simulator_.ledger().executions};
  Ledger::ChipUse& use = kernel.chips[part.chip];
  ++use.calls;
  use.time += span.duration;
  for (const ProcessorState* processor : part.processors) {
    const ProcessorId id = processor->trace.id;
    Ledger::ProcessorUse& sum = use.processors[{id.core, id.processor}];
    sum.work += processor->use.work;
    sum.busy += processor->use.busy;
  }

  timeline_.add(timeline_.line({.chip = part.chip, .kind = Track::kDispatches}), span);
  const auto add_to_core = [&](int32_t core) {
    timeline_.add(timeline_.line({.chip = part.chip, .core = core, .kind = Track::kKernels}), span);
    ++kernel.spans;
  };
  // A tile chip is drawn as one device, and a TPU as one for each core.
  if (part.processors.empty() || simulator_.hardware().is_tile(part.chip)) return add_to_core(0);
  for (const ProcessorState* processor : part.processors) add_to_core(processor->trace.id.core);
}

Timeline::Line& TimelineWriter::line_of(const ProcessorState& processor, Track::Kind kind,
                                        size_t lane) {
  const ProcessorId id = processor.trace.id;
  return timeline_.line({id.chip, id.core, id.processor, kind, static_cast<int32_t>(lane)});
}

}  // namespace drypod::timing
