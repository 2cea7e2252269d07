#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "drypod/devices/tile/machine/handoff.h"
#include "drypod/devices/tile/machine/program.h"
#include "drypod/devices/tile/machine/tile.h"

namespace drypod::tile {

// The registers that math fills and pack empties. In half-sync mode they work on one half each.
// Asking for a tile that is not there throws Fault.
class Dst {
 public:
  // A tile that has not been written since its section was released has no value: it is zero to a
  // sum, and the least number to a maximum.
  struct Slot {
    Tile& tile;
    bool was_clear;  // if so, `tile` holds nothing
  };

  explicit Dst(const ComputeConfig& config);

  bool acquire(Actor& math) { return sections_.reserve(math, 1); }
  void commit(Actor& math) { sections_.push(math, 1); }
  bool wait(Actor& pack) { return sections_.wait(pack, 1); }
  void release(Actor& pack);

  // For math, which must fill the tile.
  Slot write(const Actor& math, uint32_t index);
  // For math.
  Tile& update(const Actor& math, uint32_t index);
  const Tile& read(const Actor& pack, uint32_t index);

  bool is_wide() const { return is_wide_; }

 private:
  static constexpr uint32_t kTiles = 16;

  Slot take(int64_t section, uint32_t index);

  bool is_wide_;
  uint32_t tiles_per_section_;
  Handoff sections_;
  std::array<std::unique_ptr<Tile>, kTiles> tiles_;
  std::array<bool, kTiles> is_written_{};
};

// Indices of handoffs in a trace, after those of the circular buffers.
enum HandoffIndex : uint32_t { kDstIndex = abi::kMostCircularBuffers, kSourceIndex, kMailboxIndex };

}  // namespace drypod::tile
