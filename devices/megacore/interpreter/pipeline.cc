#include "drypod/devices/megacore/interpreter/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drypod::megacore {

using devices::Probe;
using memory::Ref;
using Reason = memory::Origin::Reason;

namespace {

Ref in_buffer(Ref ref, int32_t buffer) {
  ref.buffer = buffer;
  return ref;
}

}  // namespace

Pipeline::Pipeline(const Program& program, Core& core) : core_(core) {
  const Port& port = core.port();
  const std::vector<devices::BufferInfo>& buffers = port.executable().debug.buffers;
  states_.reserve(program.windows.size());
  for (const Window& window : program.windows) {
    const devices::BufferInfo& block = buffers[window.buffer];
    const devices::BufferInfo& array = buffers[window.array];
    const bool is_observed =
        block.moved || (!window.is_output && array.written) || core.fabric().has_several_kernels();
    const auto slot = [&](int32_t buffer) {
      memory::Buffer& storage = port.buffer(is_observed ? buffer : window.buffer);
      if (window.is_output) storage.rebind(storage.data(), Reason::kOutput);
      return Slot{buffer, is_observed ? buffer : window.buffer, storage.data()};
    };
    const Dims zeros = Dims::filled(block.shape.size(), 0);
    states_.push_back({window,
                       array,
                       block,
                       {slot(window.buffer), slot(window.second_buffer.value_or(window.buffer))},
                       OutputVisits(window),
                       zeros,
                       zeros,
                       zeros});
  }
}

void Pipeline::open() {
  for (State& state : states_) {
    if (state.window.is_output || !state.window.indices.empty() || state.is_open) continue;
    state.is_open = true;
    start_fetch(state, state.current(), state.start);
    if (!state.has_two_buffers()) fetch(state, state.current());
    await(state.current());
  }
}

void Pipeline::choose_block(size_t index, Registers& registers) {
  State& state = states_[index];
  const Window& window = state.window;
  for (int d = 0; d < state.ahead.size(); ++d) {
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
    state.ahead[d] = position * step - window.low_padding[d];
  }
}

void Pipeline::prefetch_first_step() {
  for (State& state : states_) {
    state.next = state.ahead;
    if (state.window.is_output || state.is_open || !state.is_doubled()) continue;
    start_fetch(state, state.current(), state.next);
  }
}

void Pipeline::begin_step(int64_t iteration, bool has_step_after, Registers& registers) {
  const bool is_new_iteration = std::exchange(iteration_, iteration) != iteration;
  if (is_new_iteration) core_.probes().report(&Probe::begin_iteration, iteration);
  finish_outputs();

  moved_.clear();
  for (State& state : states_) {
    const bool moves = state.must_move();
    if (moves) move(state, registers);
    if (moves || is_new_iteration) visit(state, iteration);
  }
  for (State& state : states_) {
    if (has_step_after && !state.window.is_output && state.is_doubled() &&
        state.ahead != state.next) {
      start_fetch(state, state.other(), state.ahead);
    }
    state.next = state.ahead;
  }
  for (State* const state : moved_) await(state->current());
  core_.probes().report(&Probe::pipeline, Probe::PipelineStage::kStepReady);
}

void Pipeline::close() {
  core_.dma().flush();
  for (State& state : states_) {
    if (state.window.is_output && state.is_open) write_back(state);
    note_filled(state);
  }
  for (State& state : states_) {
    if (state.other().is_writing_back) await(state.other());
    if (state.current().is_writing_back) await(state.current());
  }
  core_.probes().report(&Probe::pipeline, Probe::PipelineStage::kDrained);
}

std::optional<Ref> Pipeline::block_of(size_t window) const {
  const State& state = states_[window];
  if (!state.is_open || core_.has_finished()) return std::nullopt;
  const Slot& slot = state.slots[state.turn];
  return state.is_view ? slot.in_array
                       : Ref::whole(slot.storage, state.block.type, state.block.shape);
}

// Starts the write-backs of the step that has ended, and waits for those of the step before it.
void Pipeline::finish_outputs() {
  for (State& state : states_) {
    if (state.window.is_output && state.is_open && state.must_move()) write_back(state);
  }
  for (State& state : states_) {
    Slot& due = state.is_doubled() ? state.other() : state.current();
    if (due.is_writing_back) await(due);
  }
}

void Pipeline::move(State& state, Registers& registers) {
  const Window& window = state.window;
  if (std::exchange(state.is_open, true) && state.is_doubled()) state.turn = 1 - state.turn;
  state.start = state.next;
  Slot& slot = state.current();
  Ref& argument = registers.ref(window.ref);
  argument.buffer = slot.storage;

  if (window.is_output && !window.reloads) {
    aim(state, slot, state.start);
    if (std::byte* const place = place_in_array(state, slot)) {
      core_.port().buffer(slot.storage).rebind(place, Reason::kOutput);
    }
    return;
  }
  if (!state.is_doubled()) start_fetch(state, slot, state.start);
  moved_.push_back(&state);
  state.is_view = can_be_view(state, slot);
  if (state.is_view) {
    argument = slot.in_array;
    return;
  }
  if (window.may_be_view) argument = Ref::whole(slot.storage, state.block.type, state.block.shape);
  if (!state.has_two_buffers()) fetch(state, slot);
}

void Pipeline::aim(const State& state, Slot& slot, const Dims& start) const {
  bool is_whole = true;
  for (int d = 0; d < start.size(); ++d) {
    is_whole &= start[d] >= 0 && start[d] + state.block.shape[d] <= state.array.shape[d];
  }
  if (std::exchange(slot.is_whole, is_whole) && is_whole) {
    slot.in_array.offset = dot(start, slot.in_array.strides);
    return;
  }
  slot.in_array = Ref::whole(state.window.array, state.array.type, state.array.shape);
  slot.in_window = Ref::whole(slot.buffer, state.block.type, state.block.shape);
  for (int d = 0; d < start.size(); ++d) {
    const int64_t first = std::max<int64_t>(start[d], 0);
    const int64_t end = std::min(start[d] + state.block.shape[d], state.array.shape[d]);
    slot.in_array.slice(d, first, std::max<int64_t>(end - first, 0));
    slot.in_window.slice(d, first - start[d], std::max<int64_t>(end - first, 0));
  }
}

// If both slots share one buffer, the data moves only when its step begins.
void Pipeline::start_fetch(State& state, Slot& slot, const Dims& start) {
  aim(state, slot, start);
  core_.probes().report(&Probe::copy_block, {.array = slot.in_array,
                                             .window = slot.in_window,
                                             .is_fetch = true,
                                             .site = state.window.site});
  if (state.has_two_buffers()) fetch(state, slot);
}

void Pipeline::fetch(const State& state, const Slot& slot) {
  if (state.block.moved || state.array.moved) core_.dma().flush();
  std::byte* const place = place_in_array(state, slot);
  const bool is_whole = slot.is_whole;
  core_.port()
      .buffer(slot.storage)
      .rebind(place != nullptr ? place : slot.own_memory,
              is_whole ? std::nullopt : std::optional(Reason::kOverhang));
  const bool is_in_hbm = core_.port().executable().placements[state.window.array].is_in_hbm;
  core_.faults().note_overhang(slot.storage, !is_whole && !state.window.is_output && !is_in_hbm);
  copy(slot.in_array, in_buffer(slot.in_window, slot.storage), state.window.site);
}

// The buffer becomes undefined now, and not when it is next used, since a remote DMA may fill it
// between the two.
void Pipeline::write_back(State& state) {
  if (state.block.moved) core_.dma().flush();
  Slot& slot = state.current();
  slot.is_writing_back = true;
  const uint32_t site = core_.faults().last_write(slot.storage);
  core_.probes().report(&Probe::copy_block, {.array = slot.in_array,
                                             .window = slot.in_window,
                                             .is_discarded = !state.window.is_written_back,
                                             .site = site});
  memory::Buffer& block = core_.port().buffer(slot.storage);
  if (block.data() != slot.own_memory && block.is_all_defined() &&
      block.data_to_read(slot.in_window) == block.data()) {
    if (state.filled.end != slot.in_array.offset) {
      note_filled(state);
      state.filled.first = slot.in_array.offset;
    }
    state.filled.end = slot.in_array.offset + block.size();
  } else if (state.window.is_written_back) {
    note_filled(state);
    copy(in_buffer(slot.in_window, slot.storage), slot.in_array, site);
  }
  block.rebind(slot.own_memory, Reason::kOutput);
}

// Only the kernel's end looks at an array whose blocks stay in place, so this can wait until then.
void Pipeline::note_filled(State& state) {
  const auto [first, end] = std::exchange(state.filled, {});
  if (end > first)
    core_.port().buffer(state.window.array).note_written({.offset = first, .run = end - first});
}

void Pipeline::await(Slot& slot) {
  slot.is_writing_back = false;
  core_.probes().report(&Probe::await_block, slot.buffer);
  core_.follow_racy_transfers();
}

void Pipeline::visit(State& state, int64_t iteration) {
  const Window& window = state.window;
  if (!core_.fabric().is_checked() || !window.is_used ||
      (window.is_output && !window.is_written_back))
    return;
  const Ref& part = state.current().in_array;
  if (state.array.moved)
    core_.probes().report(&Probe::visit_block, part, window.is_output, window.site);
  if (window.is_output && !window.is_aliased && !window.is_never_revisited)
    state.visits.add(core_, state.start, part, iteration);
}

// A finding about an undefined operand names the fetch, which a view does not have.
bool Pipeline::can_be_view(const State& state, const Slot& slot) const {
  return state.window.may_be_view && slot.is_whole && !state.has_two_buffers() &&
         !core_.fabric().has_several_kernels() &&
         core_.port().buffer(state.window.array).is_all_defined();
}

// Null if the block must be copied.
std::byte* Pipeline::place_in_array(const State& state, const Slot& slot) const {
  if (!state.window.may_stay_in_place || state.has_two_buffers() || !slot.is_whole ||
      core_.fabric().has_several_kernels()) {
    return nullptr;
  }
  std::byte* const place = core_.port().buffer(state.window.array).data() + slot.in_array.offset;
  // One copy into the window saves one for each DMA that sends it to another host.
  const bool would_be_copied = state.block.moved && core_.fabric().spans_hosts() &&
                               core_.fabric().owned().share(place, state.block.bytes()).empty();
  return would_be_copied ? nullptr : place;
}

void Pipeline::copy(const Ref& from, const Ref& to, uint32_t site) {
  if (from.shape.product() == 0 || !core_.port().executable().holds_data(to.buffer)) return;
  memory::Taint* const taint = core_.fabric().is_checked() ? &taint_ : nullptr;
  core_.port().write(to, core_.port().read(from, nullptr, site, taint), taint);
}

}  // namespace drypod::megacore
