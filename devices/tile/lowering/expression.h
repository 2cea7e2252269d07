#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace drypod::tile {

using Numbers = std::vector<int64_t>;

class Scope;

// Evaluates expressions that are separated by commas. They have C's operators on 64-bit integers,
// "A..B" for the numbers from A to B, and the functions min, max, ceil_div, log2, f32, bf16 and
// bf16x2. `scope` gives all other names. Throws InputError.
Numbers evaluate(std::string_view text, const Scope& scope);

}  // namespace drypod::tile
