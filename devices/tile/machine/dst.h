#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "drypod/devices/tile/machine/program.h"
#include "drypod/devices/tile/machine/slot_queue.h"
#include "drypod/devices/tile/machine/tile.h"

namespace drypod::tile {

// The registers that math fills and pack empties. In half-sync mode they work on one half each.
// Asking for a tile that is not there throws Fault. Only the core's thread may call it.
class Dst {
 public:
  // A tile that has not been written since its section was released has no value: it is zero to a
  // sum, and the least number to a maximum.
  struct Slot {
    Tile& tile;
    bool was_clear;  // if so, `tile` holds nothing
  };

  explicit Dst(const Image::Kernel& config);

  bool acquire(Issuer& math) { return sections_.reserve(math, 1); }
  void commit(Issuer& math) { sections_.push(math, 1); }
  bool wait(Issuer& pack) { return sections_.wait(pack, 1); }
  void release(Issuer& pack);

  // The caller of `write` must fill the tile. The other two give zeros for a clear one.
  Slot write(const Issuer& math, uint32_t index);
  Tile& update(const Issuer& math, uint32_t index);
  const Tile& read(const Issuer& pack, uint32_t index);

  bool is_wide() const { return is_wide_; }

 private:
  static constexpr uint32_t kTiles = 16;

  Slot take(int64_t section, uint32_t index);

  bool is_wide_;
  uint32_t tiles_per_section_;
  SlotQueue sections_;
  std::array<std::unique_ptr<Tile>, kTiles> tiles_;
  std::array<bool, kTiles> is_written_{};
};

// The indices of the other slot queues, after those of the circular buffers.
enum SlotQueueIndex : uint32_t {
  kDstIndex = abi::kMostCircularBuffers,
  kSourceIndex,
  kMailboxIndex
};

}  // namespace drypod::tile
