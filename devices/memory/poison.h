#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "drypod/core/tensor/element_type.h"

// Undefined memory reads as a pattern, so that a test of a kernel that uses it fails.
//
// Between kernels, arrays are XLA's and carry no mask. So undefined memory leaves a kernel filled
// with a pattern, which goes wherever XLA copies it, and the next kernel looks for that.
namespace drypod::memory {

// NaN in float32, bfloat16, float16 and most 8-bit floats. python/drypod/_jax/expansions.py has the
// same, for `lax.empty`.
inline constexpr uint64_t kPoison = 0x7FFF'FFFF'FFFF'7FFF;

// Fills the bytes from `first` to `end` of an array. Elements narrower than a byte cannot hold the
// pattern, and get a large value.
void poison(ElementType type, std::byte* array, int64_t first, int64_t end);

// Calls `visit(first, end)` for each run of poisoned 8-byte words. An array is searched in full
// only if one of up to 4,096 samples is poisoned, so a small hole in a large array may be missed.
void for_each_poisoned_run(std::span<const std::byte> array,
                           const std::function<void(int64_t first, int64_t end)>& visit);

}  // namespace drypod::memory
