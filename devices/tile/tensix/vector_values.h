#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drypod/devices/tile/tensix/vector_unit.h"

namespace drypod::tile::tensix {

// The values of one thread's SFPI variables, such as a `vFloat`.
//
// Tenstorrent's compiler keeps them in the vector unit's registers. Ours keeps a handle of 32 bits
// in the variable, and the lanes here. A value never changes, and it is freed once its handle is in
// none of the processor's registers and nowhere on its stack. The handle 0 is a vector of zeros.
class VectorValues {
 public:
  // Every word that may be a handle.
  struct Roots {
    std::span<const uint32_t> registers;
    std::span<const uint32_t> stack;
  };

  // Does an abi::VectorOp, or computes as an instruction of the unit would, in all lanes. Returns
  // the result's handle. `operands` stand for the instruction's VD, VC, VB and VA.
  uint32_t call(VectorUnit& unit, Thread& thread, Instruction instruction,
                std::span<const uint32_t, 4> operands, const Roots& roots);

 private:
  const Lanes& value_of(uint32_t handle) const;
  uint32_t keep(const Lanes& value, const Roots& roots);
  void collect(const Roots& roots);

  std::vector<Lanes> values_;
  std::vector<uint32_t> free_;
};

}  // namespace drypod::tile::tensix
