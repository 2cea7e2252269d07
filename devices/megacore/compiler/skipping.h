#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drypod/devices/megacore/interpreter/program.h"

// A kernel that runs without data is compiled as any other, so that it has the same basic blocks at
// the same prices. Then the instructions of its vector ops are emptied.
namespace drypod::megacore {

struct SkippedOp {
  size_t first;  // the addresses of its instructions
  size_t end;
  std::vector<Register> results;
};

// Whether all that the op does is to compute, load or store vectors.
bool is_vector_work(const mosaic::Op& op, const std::vector<mosaic::Type>& types);

// Makes the op give zeros, in no time.
void skip(const SkippedOp& op, std::span<Instruction> code);

}  // namespace drypod::megacore
