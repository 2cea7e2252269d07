#pragma once

#include <array>
#include <vector>

#include "drypod/devices/megacore/chip/core.h"
#include "drypod/devices/megacore/interpreter/output_visits.h"
#include "drypod/devices/megacore/interpreter/program.h"
#include "drypod/devices/megacore/interpreter/registers.h"

namespace drypod::megacore {

// Keeps one core's windows on the blocks of its grid steps. Only the core's thread may call it.
//
// Probes see the copies in the order of `emit_pipeline`. With two buffers, an input's block is
// fetched while the step before it runs, and an output's is written back while the step after it
// runs. With one, each copy is waited for at once. Where the kernel cannot observe the difference,
// the emulator uses one buffer for both, or points into the array and copies nothing.
class Pipeline {
 public:
  Pipeline(const Program& program, Core& core);

  // Fetches the inputs that are whole arrays, which index maps may read.
  void open();
  // Chooses a window's block, a step ahead. Halts if that is out of bounds.
  void choose_block(size_t index, Registers& registers);
  // Call once, when the blocks of the first step have been chosen.
  void prefetch_first_step();
  // Moves the windows to the next step, which is in this iteration of the parallel axes.
  // `has_step_after` says whether the blocks of another have been chosen.
  void begin_step(int64_t iteration, bool has_step_after, Registers& registers);
  // Writes back the last blocks.
  void close();
  // What the kernel's argument for a window refers to, between the first step and the end.
  std::optional<memory::Ref> block_of(size_t window) const;

 private:
  // One of the hardware's buffers.
  struct Slot {
    int32_t buffer;   // as probes know it
    int32_t storage;  // the buffer that holds its data
    std::byte* own_memory;
    // The part of its block that is inside the array, on both sides.
    memory::Ref in_array;
    memory::Ref in_window;
    bool is_whole = false;  // that is all of the block
    bool is_writing_back = false;
  };

  struct State {
    const Window& window;
    const devices::BufferInfo& array;
    const devices::BufferInfo& block;
    std::array<Slot, 2> slots;
    OutputVisits visits;
    // The first elements of the blocks of three steps in a row.
    Dims start;
    Dims next;
    Dims ahead;
    bool is_open = false;
    bool is_view = false;  // the kernel was given a part of the array itself
    int turn = 0;
    // Bytes of the array that blocks have filled in place, and that its buffer has yet to hear of.
    memory::ByteRange filled{};

    Slot& current() { return slots[turn]; }
    Slot& other() { return slots[1 - turn]; }
    bool is_doubled() const { return window.second_buffer.has_value(); }
    bool has_two_buffers() const { return slots[0].storage != slots[1].storage; }
    bool must_move() const { return !is_open || next != start; }
  };

  void finish_outputs();
  void move(State& state, Registers& registers);
  void aim(const State& state, Slot& slot, const Dims& start) const;
  void start_fetch(State& state, Slot& slot, const Dims& start);
  void fetch(const State& state, const Slot& slot);
  void write_back(State& state);
  void note_filled(State& state);
  void await(Slot& slot);
  void visit(State& state, int64_t iteration);
  bool can_be_view(const State& state, const Slot& slot) const;
  std::byte* place_in_array(const State& state, const Slot& slot) const;
  void copy(const memory::Ref& from, const memory::Ref& to, uint32_t site);

  Core& core_;
  std::vector<State> states_;
  std::vector<State*> moved_;  // in the current step
  int64_t iteration_ = 0;
  memory::Taint taint_;
};

}  // namespace drypod::megacore
