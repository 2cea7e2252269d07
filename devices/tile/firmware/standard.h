#pragma once

// What every kernel of ttnn starts with. It is precompiled, so nothing here may depend on a macro.

// The host's C library is written for its own processor, and its `uint` is not TT-Metalium's.
#define __regparm__(count)
#define uint host_uint
#include <sys/types.h>
#undef uint

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <new>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

// Kernels use these names for constants of their own.
#undef M_E
#undef M_LOG2E
#undef M_LOG10E
#undef M_LN2
#undef M_LN10
#undef M_PI
#undef M_PI_2
#undef M_PI_4
#undef M_1_PI
#undef M_2_PI
#undef M_2_SQRTPI
#undef M_SQRT2
#undef M_SQRT1_2

#include "../api/drypod/abi.h"
#include "../api/drypod/firmware_map.h"

#define DRYPOD_INLINE [[gnu::always_inline]] inline

namespace drypod {

DRYPOD_INLINE void call(abi::Call which, uint32_t a = 0, uint32_t b = 0, uint32_t c = 0) {
  register uint32_t number asm("a7") = static_cast<uint32_t>(which);
  register uint32_t first asm("a0") = a;
  register uint32_t second asm("a1") = b;
  register uint32_t third asm("a2") = c;
  asm volatile("ecall" : "+r"(first) : "r"(number), "r"(second), "r"(third) : "memory");
}

// Gives an instruction to the processor's thread of the coprocessor.
DRYPOD_INLINE void issue(uint32_t instruction) {
  *reinterpret_cast<volatile uint32_t*>(abi::kInstructionPort) = instruction;
}

}  // namespace drypod
