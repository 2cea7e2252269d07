#pragma once

// SFPI, the language in which kernels program the vector unit. Tenstorrent builds it into its
// compiler. Here each operation is a call of the emulator; devices/tile/tensix/vector_values.h
// explains the handles that variables hold.

#include "sfpi_constants.h"
#include "sfpi_functions.h"
#include "sfpi_operators.h"
#include "sfpi_registers.h"

namespace sfpi {

// The conditions that one `v_if` has opened. They end with it.
class Conditions {
 public:
  DRYPOD_INLINE ~Conditions() {
    for (; depth_ > 0; --depth_) drypod::issue(0x88000000);
  }

  DRYPOD_INLINE Conditions& open() {
    ++depth_;
    drypod::issue(0x87000000);
    return *this;
  }
  DRYPOD_INLINE Conditions& invert() {
    drypod::issue(0x8B000000);
    return *this;
  }
  DRYPOD_INLINE void require(vBool condition) {
    lanes::act(lanes::Op::kRestrict, 0, condition.get());
  }

 private:
  int depth_ = 0;
};

// These only steer the choice of registers.
struct lreg_pressure {};
DRYPOD_INLINE vBool nearby(vBool condition) { return condition; }

}  // namespace sfpi

// clang-format off
#define v_block { ::sfpi::Conditions drypod_conditions; drypod_conditions.open();
#define v_and(condition) drypod_conditions.require(condition)
#define v_endblock }
#define v_if(condition) v_block v_and(condition); {
#define v_elseif(condition) } drypod_conditions.invert().open().require(condition); {
#define v_else } drypod_conditions.invert(); {
#define v_endif } }
// clang-format on
#define sfpi_inline DRYPOD_INLINE
