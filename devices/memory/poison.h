#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "drypod/core/tensor/element_type.h"

// Between kernels, arrays are XLA's and carry no mask. So undefined memory leaves a kernel filled
// with a pattern, which goes wherever XLA copies it, and the next kernel looks for that.
namespace drypod::memory {

// NaN in float32, bfloat16, float16 and most 8-bit floats. python/drypod/_jax/expansions.py has the
// same, for `lax.empty`.
inline constexpr uint64_t kPoison = 0x7FFF'FFFF'FFFF'7FFF;

// The spare bits of a narrower element must be zero.
inline bool can_poison(ElementType type) { return bit_width(type) >= 8; }

// Fills the bytes from `first` to `end` of an array.
void poison(std::byte* array, int64_t first, int64_t end);

// Calls `visit(first, end)` for each run of poisoned 8-byte words. An array is searched in full
// only if one of up to 4,096 samples is poisoned, so a small hole in a large array may be missed.
void for_each_poisoned_run(std::span<const std::byte> array,
                           const std::function<void(int64_t first, int64_t end)>& visit);

}  // namespace drypod::memory
