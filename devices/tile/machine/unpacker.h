#pragma once

#include <cstdint>
#include <vector>

#include "drypod/devices/tile/machine/circular_buffers.h"
#include "drypod/devices/tile/machine/l1.h"
#include "drypod/devices/tile/machine/tile.h"

namespace drypod::tile {

// What the unpacker hands to math for one operation.
struct Operands {
  std::vector<Tile> tiles;  // at least those asked for
  int64_t bytes = 0;        // that they took in L1
  int mantissa_bits = 0;    // the most that any has
};

// What the unpacker and packer work on.
struct TileMemory {
  const Image::Kernel& config;
  CircularBuffers& buffers;
  L1& l1;

  // Checks and records an access at `offset` in a page. Pages count from the read pointer, or for a
  // pack from the write pointer. Throws Fault.
  std::byte* touch(const Issuer& issuer, uint32_t buffer, uint32_t page, uint64_t offset,
                   uint64_t bytes, Access::Kind kind) const;
};

// Reads tiles from circular buffers, from their read pointers on. Throws Fault.
class Unpacker {
 public:
  // Starts `operands` afresh. The references outlive it.
  Unpacker(const TileMemory& memory, const Issuer& issuer, Operands& operands);

  // Each of these adds one tile. One that goes `to_dst` may bypass the narrow source registers.
  Tile& tile(uint32_t buffer, uint32_t page, bool to_dst = false);
  // The `index`th tile of 32 rows that are `width` tiles wide.
  void tilized(uint32_t buffer, uint32_t page, uint32_t width, uint32_t index);
  // A tile whose faces, one after another, are the `index`th 1024 elements of those rows.
  void untilized(uint32_t buffer, uint32_t width, uint32_t index);

 private:
  const std::byte* read(uint32_t buffer, uint32_t page, uint64_t bytes) const;
  Tile& next();
  void finish(Tile& tile, uint32_t buffer, bool to_dst);

  const TileMemory& memory_;
  const Issuer& issuer_;
  Operands& operands_;
  size_t count_ = 0;
};

struct PitchCheck {
  uint32_t row_major_buffer;
  uint32_t tiled_buffer;  // may be no index at all
  uint32_t tiles;
  uint32_t tiles_at_init;
  bool tilizes;
};
// Reports a tilize or untilize that takes rows for another width than they have.
void check_pitch(const CircularBuffers& buffers, const Issuer& issuer, const PitchCheck& call);

}  // namespace drypod::tile
