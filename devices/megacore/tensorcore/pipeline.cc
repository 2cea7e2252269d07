#include "drypod/devices/megacore/tensorcore/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drypod::megacore {

using devices::Actor;
using memory::Ref;

Pipeline::Pipeline(Port& port, const Fabric& fabric, Witness& witness, DmaEngine& dma)
    : port_(port), fabric_(fabric), witness_(witness), dma_(dma) {
  const Program& program = port.program();
  states_.reserve(program.windows.size());
  for (const Window& window : program.windows) {
    const devices::BufferInfo& block = program.debug.buffers[window.buffer];
    states_.push_back({window, program.debug.buffers[window.array], block,
                       port.buffer(window.buffer).data(), Dims::filled(block.shape.size(), 0)});
  }
}

void Pipeline::open() {
  for (State& state : states_) {
    if (!state.window.is_output && state.window.indices.empty() && !state.is_open) enter(state);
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
      witness_.halt(FindingKind::kOutOfBounds,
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
    if (state.block.moved) dma_.flush();
    if (state.window.is_output) write_back(state);
  }
  for (State& state : states_) {
    if (!state.window.is_output && state.must_move()) enter(state);
  }
  if (checks::Recorder* recorder = witness_.recorder()) recorder->finish_pipeline_copies();
  for (State& state : states_) {
    if (state.must_move()) enter(state);
  }
  if (Timekeeper* timekeeper = witness_.timekeeper()) timekeeper->start_step();
}

void Pipeline::close() {
  dma_.flush();
  for (State& state : states_) {
    if (state.window.is_output && state.is_open) write_back(state);
  }
  if (Timekeeper* timekeeper = witness_.timekeeper()) timekeeper->drain();
  if (checks::Recorder* recorder = witness_.recorder()) recorder->finish_pipeline_copies();
}

void Pipeline::enter(State& state) {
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
  const bool in_place = window.may_stay_in_place && is_whole && !fabric_.has_several_kernels();
  memory::Buffer& buffer = port_.buffer(window.buffer);
  // An output's own memory starts undefined, and a remote DMA may have filled it by now.
  if (in_place || fetches || !is_first) {
    buffer.rebind(
        in_place ? port_.buffer(window.array).data() + state.in_array.offset : state.own_memory,
        fetches && is_whole);
  }
  if (!fetches) return;
  if (Timekeeper* timekeeper = witness_.timekeeper()) timekeeper->fetch(window, state.in_array);
  witness_.access(state.in_array, false, Actor::kPipeline, 0);
  // Later blocks go to the hardware's other buffer, so they race with nothing that we can see.
  if (is_first) witness_.access(state.in_window, true, Actor::kPipeline, 0);
  copy(state.in_array, state.in_window, 0);
}

// The hardware takes the time even if no one reads the result.
void Pipeline::write_back(State& state) {
  if (Timekeeper* timekeeper = witness_.timekeeper()) {
    timekeeper->write_back(state.window, state.in_array);
  }
  if (!state.window.is_written_back) return;
  const uint32_t site = witness_.last_write(state.window.buffer);
  witness_.access(state.in_window, false, Actor::kPipeline, site);
  witness_.start_write_back(state.in_array, site);
  copy(state.in_window, state.in_array, site);
}

void Pipeline::copy(const Ref& from, const Ref& to, uint32_t site) {
  if (from.shape.product() == 0) return;
  memory::Taint* const taint = fabric_.is_checked() ? &taint_ : nullptr;
  port_.write(to, port_.read(from, nullptr, site, taint), taint);
}

}  // namespace drypod::megacore
