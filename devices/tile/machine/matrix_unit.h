#pragma once

#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/machine/dst.h"
#include "drypod/devices/tile/machine/tile.h"

// The arithmetic of the matrix unit. Its multiplier takes 5 bits of SrcA by 7 of SrcB, so a product
// is the sum of up to four `phases`: high by high, SrcA's low part, SrcB's, and low by low.
namespace drypod::tile {

struct Precision {
  int phases;
  int mantissa_bits;  // the most that an operand has
  bool is_wide;       // Dst
};

// Drop the bits that no phase sees. Call them before `multiply_matrices`.
void narrow_source_a(Tile& tile, Precision precision);
void narrow_source_b(Tile& tile, Precision precision);
// Adds the product to `out`. The left factor is SrcB.
void multiply_matrices(const Tile& left, const Tile& right, Dst::Slot out, Precision precision);

// These use their operands as scratch space. `a` is SrcA.
void combine(abi::BinaryOptions options, Tile& a, Tile& b, Dst::Slot out, Precision precision);
void reduce(abi::ReduceOptions options, Tile& a, Tile& scaler, Dst::Slot out, Precision precision);

void broadcast(Tile& tile, abi::Broadcast kind, uint32_t row = 0);

}  // namespace drypod::tile
