#include "drypod/devices/megacore/tensorcore/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/devices/memory/poison.h"

namespace drypod::megacore {

using devices::Probe;
using memory::Ref;

Pipeline::Pipeline(const Program& program, Core& core) : core_(core) {
  const Port& port = core.port();
  const std::vector<devices::BufferInfo>& buffers = port.executable().debug.buffers;
  states_.reserve(program.windows.size());
  for (const Window& window : program.windows) {
    const devices::BufferInfo& block = buffers[window.buffer];
    states_.push_back({window, buffers[window.array], block, port.buffer(window.buffer).data(),
                       Dims::filled(block.shape.size(), 0)});
  }
}

void Pipeline::open() {
  for (State& state : states_) {
    if (!state.window.is_output && state.window.indices.empty() && !state.is_open)
      move_to_block(state);
  }
}

void Pipeline::choose_block(size_t index, Registers& registers) {
  State& state = states_[index];
  const Window& window = state.window;
  for (int d = 0; d < state.wanted.size(); ++d) {
    const int64_t position = registers.scalar(window.indices[d]);
    const int64_t step = window.indexes_elements ? 1 : state.block.shape[d];
    const int64_t extent = window.low_padding[d] + state.array.shape[d] + window.high_padding[d];
    if (position < 0 || (position > 0 && position * step >= extent)) {
      core_.faults().halt(FindingKind::kOutOfBounds,
                          fmt::format("a block of {} is out of bounds", state.block.name),
                          fmt::format("gives index {} on axis {}, where {} has {} {}", position, d,
                                      state.block.name, (extent + step - 1) / step,
                                      window.indexes_elements ? "elements" : "block(s)"),
                          window.indexes_elements ? "clamp the result of the index map"
                                                  : "an index map counts in blocks, not elements");
    }
    state.wanted[d] = position * step - window.low_padding[d];
  }
}

// The hardware fetches a step's inputs while the step before it is being written back.
void Pipeline::move_windows() {
  for (State& state : states_) {
    if (!state.is_open || !state.must_move()) continue;
    if (state.block.moved) core_.dma().flush();
    if (state.window.is_output) write_back(state);
  }
  for (State& state : states_) {
    if (!state.window.is_output && state.must_move()) move_to_block(state);
  }
  core_.probes().report(&Probe::pipeline, Probe::PipelineStage::kInputsFetched);
  for (State& state : states_) {
    if (state.must_move()) move_to_block(state);
  }
  core_.probes().report(&Probe::pipeline, Probe::PipelineStage::kStepReady);
}

void Pipeline::close() {
  core_.dma().flush();
  for (State& state : states_) {
    if (state.window.is_output && state.is_open) write_back(state);
  }
  core_.probes().report(&Probe::pipeline, Probe::PipelineStage::kDrained);
}

void Pipeline::move_to_block(State& state) {
  const Window& window = state.window;
  const bool is_first = !std::exchange(state.is_open, true);
  state.start = state.wanted;
  state.in_array = Ref::whole(window.array, state.array.type, state.array.shape);
  state.in_window = Ref::whole(window.buffer, state.block.type, state.block.shape);
  for (int d = 0; d < state.start.size(); ++d) {
    const int64_t first = std::max<int64_t>(state.start[d], 0);
    const int64_t end = std::min(state.start[d] + state.block.shape[d], state.array.shape[d]);
    state.in_array.slice(d, first, std::max<int64_t>(end - first, 0));
    state.in_window.slice(d, first - state.start[d], std::max<int64_t>(end - first, 0));
  }

  const bool is_whole = state.in_window.shape == state.block.shape;
  const bool fetches = !window.is_output || window.reloads;
  const bool in_place =
      window.may_stay_in_place && is_whole && !core_.fabric().has_several_kernels();
  memory::Buffer& buffer = core_.port().buffer(window.buffer);
  // An output's own memory starts undefined, and a remote DMA may have filled it by now.
  if (in_place || fetches || !is_first) {
    buffer.rebind(in_place ? core_.port().buffer(window.array).data() + state.in_array.offset
                           : state.own_memory,
                  fetches && is_whole);
  }
  if (!fetches) return;
  core_.probes().report(&Probe::copy_block, {.array = state.in_array,
                                             .window = state.in_window,
                                             .is_fetch = true,
                                             .is_doubled = window.is_doubled,
                                             .is_first = is_first});
  copy(state.in_array, state.in_window, 0);
}

void Pipeline::write_back(State& state) {
  const uint32_t site = core_.faults().last_write(state.window.buffer);
  core_.probes().report(&Probe::copy_block, {.array = state.in_array,
                                             .window = state.in_window,
                                             .is_doubled = state.window.is_doubled,
                                             .is_discarded = !state.window.is_written_back,
                                             .site = site});
  if (!state.window.is_written_back) return;
  if (memory::can_poison(state.block.type))
    core_.port().buffer(state.window.buffer).poison_unwritten();
  copy(state.in_window, state.in_array, site);
}

void Pipeline::copy(const Ref& from, const Ref& to, uint32_t site) {
  if (from.shape.product() == 0) return;
  memory::Taint* const taint = core_.fabric().is_checked() ? &taint_ : nullptr;
  core_.port().write(to, core_.port().read(from, nullptr, site, taint), taint);
}

}  // namespace drypod::megacore
