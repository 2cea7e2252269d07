#pragma once

#include <cstdint>

#include "drypod/devices/megacore/mosaic/ir.h"

// How the TPU's compiler lays out a TensorCore's arrays. The source is infer_memref_layout.cc in
// jaxlib 0.8.1.
namespace drypod::megacore::verifier {

inline constexpr int64_t kTileLanes = 128;
inline constexpr int64_t kTileRows = 8;

// How many elements share a 32-bit word. They are in consecutive rows.
int64_t packing(ElementType type);

// The rows of the tile of an array that has so many. Some chips use a taller tile where that
// divides the array, which adds no padding.
int64_t tile_rows(ElementType type, int64_t rows);

// The size of an array in whole tiles. An absurd one is capped, so that sums cannot overflow.
int64_t tiled_bytes(ElementType type, Dims shape);

// The size of a value in whole vector registers.
int64_t register_bytes(const mosaic::Type& type);

}  // namespace drypod::megacore::verifier
