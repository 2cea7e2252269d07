#pragma once

#include <cstdint>

#include "drypod/devices/tile/machine/unpacker.h"

// Writes tiles to circular buffers, from their write pointers on. Throws Fault.
namespace drypod::tile {

// `page` may be abi::kAppend.
void pack_tile(const TileMemory& memory, Issuer& issuer, const Tile& tile, abi::PackOptions options,
               uint32_t buffer, uint32_t page);

// Where part of a tile goes among rows. All but the page are in elements.
struct RowPlace {
  uint32_t page;
  uint32_t column;
  uint32_t pitch;
  simd::Extent extent;
};
void pack_into_rows(const TileMemory& memory, Issuer& issuer, const Tile& tile,
                    abi::PackOptions options, uint32_t buffer, RowPlace place);

}  // namespace drypod::tile
