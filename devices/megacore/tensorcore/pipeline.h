#pragma once

#include <cstddef>
#include <vector>

#include "drypod/devices/megacore/chip/core.h"
#include "drypod/devices/megacore/tensorcore/registers.h"

namespace drypod::megacore {

// Keeps one core's windows on the blocks of the current grid step. An input is fetched when its
// block changes, and an output is written back then. Where the kernel cannot observe the
// difference, a window points into its array and nothing is copied. Only the core's thread may call
// it.
class Pipeline {
 public:
  Pipeline(const Program& program, Core& core);

  // Fetches the inputs that are whole arrays, which index maps may read.
  void open();
  // Chooses a window's next block. Halts if that is out of bounds.
  void choose_block(size_t index, Registers& registers);
  // Writes back and fetches each window whose chosen block is not the one that it holds.
  void move_windows();
  // Writes back the last blocks.
  void close();

 private:
  struct State {
    const Window& window;
    const devices::BufferInfo& array;
    const devices::BufferInfo& block;
    std::byte* own_memory;
    Dims wanted;  // the block's first element
    Dims start;
    bool is_open = false;
    // The part of the block that is inside the array, on both sides.
    memory::Ref in_array;
    memory::Ref in_window;

    bool must_move() const { return !is_open || wanted != start; }
  };

  void move_to_block(State& state);
  void write_back(State& state);
  void copy(const memory::Ref& from, const memory::Ref& to, uint32_t site);

  Core& core_;
  std::vector<State> states_;
  memory::Taint taint_;
};

}  // namespace drypod::megacore
